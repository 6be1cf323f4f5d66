"""Accuracy and privacy on real patients, beside XGBoost trained on the same patients pooled."""

import io
import tarfile

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.metrics import roc_auc_score

import cohorts
import fedward
from fedward_shared.study import Study
from fedward_simulations.audit.level import audit_level
from fedward_simulations.audit.levels import some_patients
from fedward_simulations.loading import load_divided, load_sites


def with_options(study, trees, **settings):
    return Study.parse(study.model_dump() | {"models": {"trees": {"kind": "boosted-trees", **trees}}, **settings}, "")


def assert_as_good_as_pooled(study, frame, run, **xgboost_options):
    table, options = study.table, study.models["trees"]
    training, test = (cohorts.rows_in(split, study, frame) for split in ("development", "test"))
    labels, truth = ((rows[table.label].astype(str) == table.positive).to_numpy() for rows in (training, test))
    parameters = {"objective": "binary:logistic", "max_depth": options.depth, "eta": options.learning_rate}
    matrix = xgboost.QuantileDMatrix(training[list(table.features)], labels)
    pooled = xgboost.train(parameters | xgboost_options, matrix, options.trees).inplace_predict(
        test[list(table.features)]
    )
    risks, reported = fedward.predict(run, test)["risk"], run.results.models["trees"].test
    assert roc_auc_score(truth, risks) > roc_auc_score(truth, pooled) - 0.005
    assert reported.auroc == pytest.approx(roc_auc_score(truth, risks), abs=0.002)
    assert risks.mean() == pytest.approx(np.r_[labels, truth].mean(), rel=0.1)  # The rate among all patients.


@pytest.fixture(scope="module")
def vienna(reference):
    frame = pd.read_csv(reference / "vienna-bacteremia" / "bacteremia.csv")
    return frame, fedward.draft(frame, "BloodCulture")


@pytest.fixture(scope="module")
def physionet(reference):
    """Each hospital's ICU hours, with every measurement carried forward."""
    frames = {}
    for name in "AB":
        with tarfile.open(reference / "physionet-2019" / f"training_set{name}.tar.xz") as archive:
            stays = {file.name: archive.extractfile(file).read().decode().splitlines() for file in archive}
        lines = [f"{patient}|{hour}" for patient, (_, *hours) in stays.items() for hour in hours]
        frame = pd.read_csv(io.StringIO("\n".join(["patient|" + next(iter(stays.values()))[0], *lines])), sep="|")
        frames[name] = frame[["patient"]].join(frame.groupby("patient").ffill())
    features = dict.fromkeys(frames["A"].columns[1:-1], "number")
    table = {"patient": "patient", "label": "SepsisLabel", "positive": 1, "features": features}
    return frames, Study.parse({"table": table}, "")


def test_vienna_at_five_label_skewed_sites(vienna, tmp_path):
    frame, draft = vienna
    assert (draft.table.patient, draft.table.positive, draft.table.features["SEX"].categories) == (
        "ID",
        "yes",
        ("1", "2"),
    )
    study = with_options(draft, {"trees": 250, "depth": 4, "learning_rate": 0.04})
    assert_as_good_as_pooled(
        study, frame, fedward.simulate(study, 5, data=frame, split="label:1", out=tmp_path / "run")
    )


def test_physionet_at_its_two_hospitals(physionet, tmp_path):
    frames, study = physionet
    study = with_options(study, {"trees": 100, "depth": 6, "learning_rate": 0.05})
    run = fedward.simulate(study, frames, out=tmp_path / "run")
    assert_as_good_as_pooled(study, pd.concat(frames.values()), run, min_child_weight=100)


def test_angkor_from_draft_to_prediction(reference, tmp_path):
    train, test = reference / "angkor" / "train.csv", reference / "angkor" / "test.csv"
    study = fedward.draft(train, "outcome")
    assert "None" in study.table.features["abxprewhich"].categories
    run = fedward.simulate(study, data=train, split="column:location", out=tmp_path / "run")
    assert run.results.sites == ["AHC", "SC"]
    assert roc_auc_score(pd.read_csv(test)["outcome"] == "Y", fedward.predict(run, test)["risk"]) > 0.75


KINDS = "boosted-trees", "random-forest", "decision-tree", "logistic", "svm", "mlp", "two-step"
FOLDS = {"validation": {"folds": 5, "test_fraction": 0.2}}
AUDITS = [
    pytest.param(KINDS[:1], {"privacy": "exact"}, id="exact"),
    pytest.param(KINDS[:1], {}, id="trees"),
    pytest.param(KINDS, {"preparation": {"anomaly_score": True}}, id="all", marks=pytest.mark.long),
    pytest.param(KINDS, FOLDS, id="folds", marks=pytest.mark.long),
]


def assert_rows_are_rebuilt_only_under_exact(study, cases, kinds, settings):
    study = with_options(study, {}, models={kind: kind for kind in kinds}, **settings)
    rebuilt = [model.rebuilt for model in audit_level(study, cases, lambda *_: None).models.values()]
    assert all(rebuilt) if study.privacy == "exact" else rebuilt == [0] * len(kinds)


@pytest.mark.parametrize(("kinds", "settings"), AUDITS)
def test_viennas_rows_are_rebuilt_only_under_exact(vienna, kinds, settings):
    frame, study = vienna
    assert_rows_are_rebuilt_only_under_exact(study, load_divided(study, frame, "label:1", 5), kinds, settings)


@pytest.mark.parametrize(("kinds", "settings"), AUDITS)
def test_physionets_rows_are_rebuilt_only_under_exact(physionet, kinds, settings):
    frames, study = physionet
    assert_rows_are_rebuilt_only_under_exact(study, some_patients(load_sites(study, frames), 4000), kinds, settings)


@pytest.mark.parametrize(("kinds", "settings"), AUDITS[1:])
def test_angkors_rows_are_not_rebuilt(reference, kinds, settings):
    study = fedward.draft(train := reference / "angkor" / "train.csv", "outcome")
    assert_rows_are_rebuilt_only_under_exact(
        study, load_divided(study, train, "column:location", None), kinds, settings
    )
