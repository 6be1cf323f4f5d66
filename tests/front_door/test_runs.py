"""Run folders, reports and prediction files."""

import json
import shutil
from html.parser import HTMLParser

import pandas as pd
import pytest

import cohorts
import fedward
from fedward import FedwardError

FRAME, STUDY = cohorts.patients(500), cohorts.study()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return fedward.simulate(STUDY, 2, data=FRAME, out=tmp_path_factory.mktemp("empty"))


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_run_is_replaced_only_when_asked_and_only_by_a_finished_one(run, tmp_path):
    folder = shutil.copytree(run.path, tmp_path / "run")
    with pytest.raises(FedwardError, match="--overwrite"):
        fedward.simulate(STUDY, 2, data=FRAME, out=folder)
    with pytest.raises(FedwardError, match="one class"):
        fedward.simulate(STUDY, 2, data=FRAME.assign(label="no"), out=folder, overwrite=True)
    assert contents(folder) == contents(run.path)
    fedward.simulate(STUDY, 3, data=FRAME, out=folder, overwrite=True)
    assert contents(folder) != contents(run.path)
    (folder / "models" / "trees" / "notes.txt").write_text("mine")
    with pytest.raises(FedwardError, match="no run wrote"):
        fedward.simulate(STUDY, 2, data=FRAME, out=folder, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (FRAME.assign(label="yes"), "only one class, 'yes'"),
        (FRAME.assign(label=(FRAME["id"] < "p00006").map({True: "yes", False: "no"})), "fewer than 10 patients"),
        (FRAME[FRAME["id"] < "p00025"], r"test split has \d patients"),
    ],
)
def test_a_cohort_that_cannot_support_the_study_is_refused(frame, cause, tmp_path):
    with pytest.raises(FedwardError, match=cause):
        fedward.simulate(STUDY, 2, data=frame, out=tmp_path / "run")


def test_no_patient_id_is_in_the_run(run):
    assert not any(b"p00" in content for content in contents(run.path).values())


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= dict(attributes).keys()

    def handle_data(self, data):
        self.text += data


def test_the_report_stands_alone_and_keeps_names_as_text(tmp_path):
    name = "<script>alert(1)</script>"
    frame = cohorts.patients(900, classes=3).rename(columns={"age": name})
    study = cohorts.study(3, features={name: "number", "ph": "number"}, name=name)
    sites = {name: frame[20:], "one class": frame[:20][frame["label"][:20] == "a"]}
    run = fedward.simulate(study, sites, out=tmp_path / "run", baselines=True)
    page = Page(run.report)
    assert "polyline" in page.tags and page.tags.count("script") == 1  # The threshold explorer's.
    assert not page.attributes & {"src", "href"}
    assert f"XGBoost, {name} alone" in page.text and f"{run.results.models['trees'].test.auroc:.3f}" in page.text


def test_a_run_without_test_patients_says_so(tmp_path):
    run = fedward.simulate(cohorts.study(validation={"test_fraction": 0}), 2, data=FRAME, out=tmp_path / "run")
    assert run.results.splits["development"].patients == 500
    assert "too few test patients" in Page(run.report).text


def test_ids_stay_text_in_the_prediction_file(run, tmp_path):
    frame = FRAME[:4].assign(id=["=SUM(A1)", "007", "-5", 'a,"b'])
    assert fedward.predict(run, frame, out=tmp_path / "risks.csv")["patient"].tolist() == frame["id"].tolist()
    assert pd.read_csv(tmp_path / "risks.csv", dtype=str)["patient"].tolist() == ["'=SUM(A1)", "007", "-5", 'a,"b']
    assert fedward.predict(run, frame.drop(columns="id"))["patient"].tolist() == [1, 2, 3, 4]


def test_predictions_replace_earlier_ones_but_no_other_file(run, tmp_path):
    for rows in (3, 0):
        fedward.predict(run, FRAME[:rows], out=tmp_path / "risks.csv")
        assert len(pd.read_csv(tmp_path / "risks.csv")) == rows
    FRAME.to_csv(tmp_path / "table.csv")
    with pytest.raises(FedwardError, match="already exists"):
        fedward.predict(run, tmp_path / "table.csv", out=tmp_path / "table.csv")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("split_indices", 99),
        ("split_indices", -1),
        ("left_children", 0),
        ("split_conditions", None),
        ("categories", 77),
    ],
)
def test_a_damaged_model_is_refused(run, tmp_path, key, value):
    file = shutil.copytree(run.path, tmp_path / "run") / "models/trees/model.json"
    model = json.loads(file.read_text())
    for tree in model["learner"]["gradient_booster"]["model"]["trees"]:
        tree[key] = [value] * len(tree[key])
    for text in (json.dumps(model), file.read_text()[:500]):
        file.write_text(text)
        with pytest.raises(FedwardError, match="damaged"):
            fedward.predict(tmp_path / "run", FRAME)


def test_predictions_line_up_with_a_filtered_frame(run):
    some = FRAME[FRAME["age"] > 60]
    assert some.assign(risk=fedward.predict(run, some)["risk"])["risk"].equals(
        fedward.predict(run, FRAME)["risk"][some.index]
    )


def test_baselines_are_xgboost_on_the_pooled_rows_and_on_each_sites(tmp_path):
    frame = cohorts.patients(3000)
    sites = {"large": frame[frame["id"] >= "p00040"], "small": frame[frame["id"] < "p00040"]}
    results = fedward.simulate(cohorts.study(trees={"trees": 30}), sites, out=tmp_path, baselines=True).results
    aurocs = {name: model.test.auroc for name, model in results.baselines.items()}
    assert results.models["trees"].test.auroc == pytest.approx(aurocs["XGBoost, pooled"], abs=0.01)
    assert aurocs["XGBoost, small alone"] < aurocs["XGBoost, large alone"] - 0.02


def test_sites_that_would_label_sepsis_differently_stop_the_run(tmp_path):
    sites = fedward.synth(tmp_path / "sites", sites=2, patients=60, files="parquet", codes="shared")
    file = next(sites["city"].rglob("observations.parquet"))
    pd.read_parquet(file).query("code != 'sepsis_onset'").to_parquet(file)
    with pytest.raises(FedwardError, match="Name one `label`"):
        fedward.simulate({"task": "sepsis-warning"}, sites, out=tmp_path / "run")
