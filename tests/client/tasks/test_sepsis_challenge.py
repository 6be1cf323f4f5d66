"""The PhysioNet 2019 files, scored as the challenge scores them."""

import io
import tarfile

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score

from fedward_client.data import read_cases
from fedward_shared.errors import FedwardError
from fedward_shared.study import Study

HEADER = (
    "HR|O2Sat|Temp|SBP|MAP|DBP|Resp|EtCO2|BaseExcess|HCO3|FiO2|pH|PaCO2|SaO2|AST|BUN|Alkalinephos|Calcium|Chloride|"
    "Creatinine|Bilirubin_direct|Glucose|Lactate|Magnesium|Phosphate|Potassium|Bilirubin_total|TroponinI|Hct|Hgb|PTT|"
    "WBC|Fibrinogen|Platelets|Age|Gender|Unit1|Unit2|HospAdmTime|ICULOS"
)
DEFAULT = Study.parse({"task": "sepsis-warning"}, "")
HEART = Study.parse({"task": {"name": "sepsis-warning", "features": [{"values": "heart_rate", "window": "1h"}]}}, "")
LABELS = {"p1": [0] * 5, "p2": [0] * 14 + [1] * 10, "p3": [1] * 12, "p4": [0, 0, 1]}


def site(folder, files):
    (folder / "stays").mkdir(parents=True)
    (folder / "site.yaml").write_text("{source: physionet-2019, path: stays}")
    for name, text in files.items():
        (folder / "stays" / f"{name}.psv").write_text(text)
    return folder


def stay(labels, labelled=True):
    fixed = {"Age": 60, "Gender": 1, "HospAdmTime": -3.5, "ICULOS": np.arange(len(labels)) + 4}
    lines = pd.DataFrame(fixed, columns=HEADER.split("|"))
    lines.loc[1 : len(labels) - 2, "HR"] = 80  # The first and the last line hold no measurement.
    return (lines.assign(SepsisLabel=labels) if labelled else lines).to_csv(sep="|", index=False, na_rep="NaN")


def test_every_line_is_a_case_with_the_files_label(tmp_path):
    table = read_cases(DEFAULT, site(tmp_path / "a", {name: stay(labels) for name, labels in LABELS.items()}))
    assert table.ids.to_pylist() == [name for name, labels in LABELS.items() for _ in labels]
    assert table.labels.tolist() == [label for labels in LABELS.values() for label in labels]
    assert table.gains[5 + 14] == table.gains[5 + 24] == 1 and not table.gains[39:41].any()

    blind = site(tmp_path / "b", {name: stay(labels, labelled=False) for name, labels in LABELS.items()})
    for folder in (tmp_path / "a", blind):
        predicted = read_cases(DEFAULT, folder, labelled=False)
        assert predicted.ids.to_pylist() == table.ids.to_pylist()
        np.testing.assert_array_equal(predicted.matrix, table.matrix)


def test_no_feature_knows_how_long_the_file_is(tmp_path):
    whole = stay([0] * 20 + [1] * 10)
    table = read_cases(DEFAULT, site(tmp_path, {"long": whole, "short": "\n".join(whole.splitlines()[:11])}))
    np.testing.assert_array_equal(table.matrix[:, :10], table.matrix[:, 30:])


def test_files_without_labels_are_not_trained_on_as_negative(tmp_path):
    with pytest.raises(FedwardError, match="SepsisLabel"):
        read_cases(DEFAULT, site(tmp_path, {"p1": stay([0, 1]), "p2": stay([0, 1], labelled=False)}))


def test_the_leak_free_form_can_be_asked_for(tmp_path):
    study = Study.parse({"task": {"name": "sepsis-warning", "after_onset": "drop"}}, "")
    assert read_cases(study, site(tmp_path, {"p2": stay(LABELS["p2"])})).labels.tolist() == [0] * 14 + [1] * 6


@pytest.mark.parametrize(
    ("hospital", "official"),
    [("A", [0.817420, 0.066896, 0.074560, 0.578132]), ("B", [0.826841, 0.048302, -0.026471, 0.623293])],
)
def test_figures_match_the_official_scorer(reference, tmp_path, hospital, official):
    files = {}
    with tarfile.open(reference / "physionet-2019" / f"training_set{hospital}.tar.xz", "r|xz") as archive:
        for member in archive:
            files[member.name.rpartition("/")[2].removesuffix(".psv")] = archive.extractfile(member).read().decode()
            if len(files) == 1000:
                break
    table = read_cases(HEART, site(tmp_path, files))
    rates = np.nan_to_num(table.matrix[0])
    alarms, gains = rates > 100, table.gains.astype(float)
    figures = [
        accuracy_score(table.labels, alarms),
        f1_score(table.labels, alarms),
        gains[alarms].sum() / gains[gains > 0].sum(),
        roc_auc_score(table.labels, np.minimum(rates / 200, 1)),
    ]
    assert figures == pytest.approx(official, abs=1e-6)
    lines = pd.read_csv(io.StringIO(files[min(files)]), sep="|")
    assert table.labels[: len(lines)].tolist() == lines["SepsisLabel"].tolist()
