"""A table as people save it gives the clean table's cases, or a message that names the cause."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cohorts
from fedward import FedwardError
from fedward_client.data import load_cases
from fedward_client.tables.cells import readings
from fedward_client.tables.reader import TableReader

FRAME = cohorts.patients(60).round(3).assign(id=lambda frame: frame["id"].str[1:], note='Größe, "a"\nb')


def csv(frame=FRAME, before="", after="", encoding="utf-8", **options):
    return lambda path: path.write_bytes((before + frame.to_csv(index=False, **options) + after).encode(encoding))


def workbook(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["An export"]}).to_excel(book, sheet_name="Notes")
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)


SAVED = {
    "plain.csv": csv(),
    "tabs.tsv": csv(sep="\t"),
    "german.CSV": csv(sep=";", decimal=",", encoding="cp1252", lineterminator="\r\n"),
    "quoted-commas.csv": csv(decimal=","),
    "bom.csv": csv(encoding="utf-8-sig"),
    "unicode.txt": csv(sep="\t", encoding="utf-16"),
    "title.csv": csv(before="Export of 2 May, ward 4\n\n,,,\n", after="\n,,,,,,\n\n"),
    "null.csv": csv(na_rep="NULL"),
    "question.csv": csv(na_rep=" ? "),
    "headers.csv": csv(FRAME.rename(columns=lambda name: f" {name.upper()} ")),
    "case.csv": csv(FRAME.assign(ward=FRAME["ward"].str.upper() + " ", label=FRAME["label"].str.title())),
    "order.csv": csv(FRAME[FRAME.columns[::-1]]),
    "table.parquet": FRAME.to_parquet,
    "typed.parquet": FRAME.astype({"ward": "category", "age": "Int16", "ph": "float32"}).set_index("id").to_parquet,
    "book.xlsx": workbook,
}


def assert_same(data, expected=FRAME):
    cases, clean = load_cases(cohorts.study(), data)[0], load_cases(cohorts.study(), expected)[0]
    np.testing.assert_array_equal(cases.matrix[:3], expected[["age", "ph", "lactate"]].to_numpy(np.float32).T)
    np.testing.assert_array_equal(cases.labels, expected["label"] == "yes")
    np.testing.assert_array_equal(cases.keys, clean.keys)


@pytest.mark.parametrize("name", SAVED)
def test_saved_forms(tmp_path, name):
    SAVED[name](tmp_path / name)
    assert_same(tmp_path / name)


def test_frames_of_any_column_types():
    assert_same(FRAME.astype(object).set_index("id"))
    assert_same(FRAME.convert_dtypes())
    numbered = FRAME.assign(id=FRAME["id"].astype(int) + 10**15)
    assert_same(numbered.astype({"id": float}), numbered.astype({"id": str}))


def test_a_site_folder_renames_columns_and_categories(tmp_path):
    local = FRAME.replace({"icu": "ITS", "yes": "pos", "no": "neg"}).rename(columns={"age": "Alter"})
    local.drop(columns="lactate").to_csv(tmp_path / "export.csv", index=False)
    (tmp_path / "site.yaml").write_text(
        "source: table\npath: export.csv\ncolumns: {Alter: age}\nnot_measured: [lactate]\n"
        "categories: {ward: {ITS: icu}, label: {pos: yes, neg: no}}"
    )
    assert_same(tmp_path, FRAME.assign(lactate=np.nan))


def read_column(tmp_path, cells, kind="number", other="1"):
    (tmp_path / "t.csv").write_text("x;y\n" + "".join(f"{cell};{other}\n" for cell in cells))
    reader = TableReader(tmp_path / "t.csv", cohorts.study(features={"x": kind, "y": "number"}).table)
    return reader.matrix()[0].tolist(), reader.notes


@pytest.mark.parametrize(
    ("cells", "other", "expected"),
    [
        (["1.234", "5"], "1", [1.234, 5]),
        (["1.234", "5"], "7,35", [1234, 5]),
        (["1,234", "5"], "7,35", [1.234, 5]),
        (["1,234", "5"], "7.35", [1234, 5]),
        (["1.234,5", "1 000", "\u22122"], "1", [1234.5, 1000, -2]),
        (["7.35", "7,4", "TRUE"], "1", [7.35, 7.4, 1]),
    ],
)
def test_decimal_marks_follow_the_evidence(tmp_path, cells, other, expected):
    assert read_column(tmp_path, cells, other=other)[0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["5", "1,234"], "row 3 could mark decimals or thousands"),
        (["1.5", "2,5", "1.234"], "row 4 could mark"),
        (["5", "<0.01", "haemolysed", "5 mg", "1,2,3", "0x10"], r"not a number in 5 rows \(3, 4, 5, \.\.\.\)"),
        (["5", "6;7"], "row 3 does not have the header's 2 cells"),
    ],
)
def test_unclear_cells_are_refused_by_row(tmp_path, cells, cause):
    with pytest.raises(FedwardError, match=cause):
        read_column(tmp_path, cells)


def test_values_outside_the_limits_are_missing_and_counted(tmp_path):
    values, notes = read_column(tmp_path, [0, 7.4, 7.41, -1, "inf"], {"kind": "number", "limits": [0, 7.4]})
    assert np.isnan(values).tolist() == [False, False, True, True, True]
    assert "3 of its values are outside" in notes[0]


def test_categories_match_to_the_letter_first(tmp_path):
    values, _ = read_column(
        tmp_path, ["None", "NA", "", "null", "1.0", "250.0", "250.00"], ["None", "NA", 1, "250.0", "250.00"]
    )
    np.testing.assert_array_equal(values, [0, 1, np.nan, np.nan, 2, 3, 4])


@given(st.floats(-1e12, 1e12), st.sampled_from(["{:,.2f}", "{:.6f}", "{:e}"]))
def test_a_number_is_read_back_under_either_mark(number, form):
    text = form.format(number)
    assert (
        readings(text)["."] == readings(text.translate(str.maketrans(".,", ",.")))[","] == float(text.replace(",", ""))
    )


@given(st.text("0123456789.,+-e '"))
def test_any_text_is_a_number_or_is_not(text):
    assert all(isinstance(number, float) for number in readings(text).values())


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (FRAME.assign(label=FRAME["label"].mask(FRAME.index == 4)), "no label in row 5"),
        (FRAME.assign(label=FRAME["label"].mask(FRAME.index == 4, "unclear")), "unknown category in row 5"),
        (FRAME.assign(label=FRAME["label"].map({"yes": 1, "no": 0})), "unknown category"),
        (FRAME.assign(id=FRAME["id"].mask(FRAME.index == 0, " ")), "no id in row 1"),
        (FRAME.assign(id=FRAME["id"].mask(FRAME.index == 9, "Total")), "no id in row 10"),
        (FRAME.assign(age=pd.Timestamp("2020-01-01")), "'age': there is text that is not a number"),
        (pd.concat([FRAME, FRAME["ph"]], axis=1), "2 columns have this name"),
        (FRAME.rename(columns={"lactate": "laktate"}), "missing. Is it 'laktate'"),
        (FRAME.iloc[:0], "no rows"),
    ],
)
def test_bad_tables(frame, cause):
    with pytest.raises(FedwardError, match=cause):
        load_cases(cohorts.study(), frame)[0]


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx", "t.sav"])
@pytest.mark.parametrize("content", [b"", bytes(range(256)) * 9])
def test_a_file_that_is_no_table_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(FedwardError):
        load_cases(cohorts.study(), tmp_path / name)[0]


def test_an_open_quote_is_refused(tmp_path):
    csv(FRAME.assign(note=np.where(FRAME.index == 20, "QUOTE", "x")))(tmp_path / "t.csv")
    (tmp_path / "t.csv").write_text((tmp_path / "t.csv").read_text().replace("QUOTE", '"looks septic'))
    with pytest.raises(FedwardError, match="quote in row 22"):
        load_cases(cohorts.study(), tmp_path / "t.csv")


def test_a_workbooks_true_numbers_are_never_read_as_thousands(tmp_path):
    frame = FRAME.assign(age=1.025, ph=7.5)
    frame.assign(ph="7,5").to_excel(tmp_path / "t.xlsx")
    assert_same(tmp_path / "t.xlsx", frame)


def test_another_word_for_positive_is_not_taken_for_negative():
    with pytest.raises(FedwardError, match="unknown category, such as 'positive'"):
        load_cases(cohorts.study(), FRAME.assign(label="positive"))
    assert "no row's label is 'yes'" in load_cases(cohorts.study(), FRAME.assign(label="sterile"))[1][0]


@pytest.mark.parametrize("name", ["Sterile", "LABEL", "lable"])
def test_a_map_that_would_be_ignored_is_refused(tmp_path, name):
    FRAME.rename(columns={"label": "Sterile"}).to_csv(tmp_path / "t.csv")
    maps = f"columns: {{Sterile: label}}\ncategories: {{{name}: {{yes: no, no: yes}}}}"
    (tmp_path / "site.yaml").write_text(f"source: table\npath: t.csv\n{maps}")
    with pytest.raises(FedwardError, match="not the study's name"):
        load_cases(cohorts.study(), tmp_path)
