"""Our own parsers, on whatever a writer can produce and on what none should."""

import csv
import io
from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from fedward_client.records.names import Names
from fedward_client.records.numbers import NumberReader
from fedward_client.records.source import NamedColumn, Source
from fedward_client.records.units import unit_key
from fedward_client.tables.files import MAX_COLUMNS, open_sheet
from fedward_client.tables.reader import TableReader
from fedward_client.tables.times import Clock
from fedward_shared.documents import Section
from fedward_shared.errors import FedwardError
from fedward_shared.study import Study
from fedward_shared.table import Table

quick = settings(max_examples=60, deadline=None, derandomize=True)
MOMENTS = st.datetimes(datetime(1901, 1, 1), datetime(2200, 1, 1)).map(lambda time: time.replace(microsecond=0))
SPELLINGS = {
    "%Y-%m-%d %H:%M:%S": None,
    "%Y/%m/%dT%H:%M:%SZ": None,
    "%Y%m%d %H:%M:%S": None,
    "%d.%m.%Y %H:%M:%S": None,
    "%d-%b-%Y %H:%M:%S": None,
    "%B %d, %Y %I:%M:%S %p": None,
    "%d/%m/%Y %H:%M:%S": "day-first",
    "%m/%d/%Y %I:%M:%S %p": "month-first",
}
NOISE = st.text(st.sampled_from("0123456789.,:-+/ TZeE<>=apmJan'\"#\u2212\uff11\u0663") | st.characters(codec="utf-8"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("parsed")


def read_table(folder, text, features, encoding="utf-8", **columns):
    (folder / "table.csv").write_bytes(text.encode(encoding))
    table = Table.model_validate({"label": "y", "positive": "1", "features": features, **columns})
    return TableReader(folder / "table.csv", table).case_table(labelled=False)


@quick
@given(st.lists(MOMENTS, min_size=1, max_size=5), st.sampled_from(list(SPELLINGS)))
def test_a_table_reads_its_times_rightly_or_asks(folder, moments, spelling):
    text = "\n".join(["when;x", *(f"{moment:{spelling}};1" for moment in moments)])
    try:
        times = read_table(folder, text, {"x": "number"}, time="when").times
    except FedwardError as error:
        assert SPELLINGS[spelling] and "date_order" in str(error) and all(moment.day <= 12 for moment in moments)
        times = Clock(None, SPELLINGS[spelling]).read(pa.array([f"{one:{spelling}}" for one in moments]), "").start
    assert times.tolist() == moments


@quick
@given(
    st.lists(st.none() | st.integers(-(10**9), 10**9), min_size=1, max_size=6),
    st.sampled_from([1, 2, 3, 4]),
    st.sampled_from([".", ",", ".,", ",.", ", ", ".'"]),
    st.sampled_from(["", "NA", "n/a", "NULL", "?", "#DIV/0!"]),
)
def test_numbers_are_read_rightly_or_refused(folder, digits, decimals, marks, gap):
    values = [np.nan if own is None else own / 10**decimals for own in digits]
    style = str.maketrans({".": marks[0], ",": marks[1:]})
    cells = [gap if np.isnan(value) else f"{value:,.{decimals}f}".translate(style) for value in values]
    try:
        found = read_table(folder, "\n".join(["x;y", *(f"{cell};1" for cell in cells)]), {"x": "number"}).matrix[0]
    except FedwardError as error:
        assert decimals == 3 and marks[0] == "," and "decimals or thousands" in str(error)
    else:
        np.testing.assert_array_equal(found, np.float32(values))
    np.testing.assert_array_equal(NumberReader(marks[0]).read(pa.array(cells), "").values, values)


@quick
@given(
    st.lists(st.lists(st.text("aä1 ,;|\t\"'").map("x{}x".format), min_size=3, max_size=3), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from([[], [["Export of 1 May"], []]]),
)
def test_a_text_table_is_read_as_it_was_written(folder, rows, delimiter, encoding, ending, title):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows([*title, ["A", "b ", "C"], *rows, []])
    (folder / "cells.csv").write_bytes(text.getvalue().encode(encoding))
    sheet = open_sheet(folder / "cells.csv", ["a", "b"])
    assert [sheet.read(i).to_pylist() for i in range(3)] == [list(column) for column in zip(*rows, strict=True)]


@quick
@given(st.lists(NOISE, min_size=1, max_size=8))
def test_a_cell_is_read_or_marked_whatever_it_holds(texts):
    times = Clock("Europe/Vienna", None).read(pa.array(texts), "")
    numbers, names = NumberReader(None).read(pa.array(texts), ""), Names(Source())
    assert np.isnat(times.start[times.unreadable]).all() and not (times.end < times.start).any()
    assert len(numbers.values) == len(texts)
    for text in texts:
        assert isinstance(unit_key(text), str)
        assert all(isinstance(names.of(column, text), str | None) for column in NamedColumn.__args__)


@quick
@given(st.binary(max_size=60) | st.text('xy1,;"\n\r\t .', max_size=40).map(lambda text: f"x,y\n{text}".encode()))
def test_any_bytes_give_a_table_or_a_message(folder, data):
    try:
        assert read_table(folder, data.decode("latin-1"), {"x": "number"}, "latin-1").matrix.shape[0] == 1
    except FedwardError as error:
        assert "table.csv" in str(error) or "column 'x'" in str(error)


KEYS = [
    "name",
    "task",
    "table",
    "models",
    "validation",
    "privacy",
    "source",
    "inputs",
    "codes",
    "names",
    "combine",
    "features",
    "kind",
    "label",
    "<<",
    "x",
]
SCALARS = ["yes", "1e-5", "007", "~", "sepsis-warning", "own-cases", "number", "*a", "&a []", "!!int x", "!!set {a}"]
FLOW = st.recursive(
    st.sampled_from(SCALARS),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3).map(
            lambda pairs: "{" + ", ".join(f"{key}: {value}" for key, value in pairs.items()) + "}"
        )
    ),
    max_leaves=8,
)


@settings(quick, max_examples=200)
@given(FLOW | NOISE, st.sampled_from([Study, Source]))
def test_any_yaml_gives_a_document_or_a_message(folder, text, kind):
    (folder / "typed.yaml").write_bytes(text.encode())
    try:
        assert isinstance(kind.read(folder / "typed.yaml"), kind)
    except FedwardError as error:
        assert all("typed.yaml" in problem for problem in error.problems)


class Typed(Section):
    answer: str
    rate: float
    both: list[dict[str, str]]


def test_yaml_as_it_is_typed_and_pasted(folder):
    text = "answer:\xa0\u201cno\u201d\r\nrate: 1e-5\r\nboth:\r\n\xa0\xa0- &one {a: yes, b: 007}\r\n  - {<<: *one, b: x}"
    (folder / "pasted.yaml").write_bytes(text.encode("utf-16"))
    both = [{"a": "yes", "b": "007"}, {"a": "yes", "b": "x"}]
    assert Typed.read(folder / "pasted.yaml") == Typed(answer="no", rate=1e-5, both=both)


DOUBLINGS = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[" * 41 + "]" * 41, "at most 40 levels"),
        ("[" * 100_000, "levels|depth"),
        (DOUBLINGS, "aliases included"),
        ("a: &a [*a]", "aliases included"),
        ("#" * 2_000_001, "limit of 2,000,000 bytes"),
        ("a:\n\tb: c", "spaces, not tabs"),
        ('path: "C:\\Users\\data"', "single quotes"),
        ("", "empty"),
    ],
    ids=lambda text: text[:20],
)
def test_yaml_beyond_the_limits_is_refused(folder, text, message):
    (folder / "large.yaml").write_text(text)
    with pytest.raises(FedwardError, match=message):
        Typed.read(folder / "large.yaml")


def test_a_wide_table_with_long_names_and_one_beyond_the_limit(folder):
    names = [f"{'Result of a test with a long name ' * 2}{i}" for i in range(2000)]
    text = ";".join(names).upper() + "\n" + ";".join(f"{i},5" for i in range(2000))
    assert read_table(folder, text, dict.fromkeys(names, "number")).matrix[:, 0].tolist() == [*np.arange(2000) + 0.5]
    (folder / "wide.yaml").write_text(
        yaml.safe_dump({"table": {"label": "y", "positive": 1, "features": dict.fromkeys(names, "number")}})
    )
    assert len(Study.read(folder / "wide.yaml").layout.features) == 2000
    with pytest.raises(FedwardError, match="at most 50,000 columns"):
        read_table(folder, ",".join(map(str, range(MAX_COLUMNS + 1))), {"1": "number"})


def test_ids_that_a_spreadsheet_has_rounded_are_refused(folder):
    with pytest.raises(FedwardError, match="rounded ids"):
        read_table(folder, "id,x\n1.23457E+11,1", {"x": "number"}, patient="id")
