"""Accuracy and privacy on real patients, beside XGBoost trained on the same patients pooled."""

import io
import tarfile

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.metrics import roc_auc_score

import attack
import cohorts
import fedward
from fedward_shared.study import Study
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


@pytest.mark.parametrize("privacy", ["guarded", "exact"])
def test_viennas_rows_are_read_only_under_exact(vienna, privacy):
    frame, study = vienna[0], with_options(vienna[1], {}, privacy=privacy)
    found = attack.every_route(attack.coordinator_view(study, load_divided(study, frame, "label:1", 5)))
    assert all(found) if privacy == "exact" else not any(found)


@pytest.mark.parametrize("privacy", ["guarded", "exact"])
def test_physionets_septic_patients_are_read_only_under_exact(physionet, privacy):
    frames, study = physionet[0], with_options(physionet[1], {}, privacy=privacy)
    few = {name: frame[np.less(pd.factorize(frame["patient"])[0], 3000)] for name, frame in frames.items()}
    assert any(attack.every_route(attack.coordinator_view(study, load_sites(study, few)))) == (privacy == "exact")
