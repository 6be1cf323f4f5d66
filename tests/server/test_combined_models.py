"""The two-step model, the always-commonest baseline, and pooled classes."""

import numpy as np
import pytest
from sklearn.metrics import log_loss

import cohorts
import fedward

FRAME = cohorts.patients(900, classes=4)
TREES = {"kind": "boosted-trees", "trees": 10, "depth": 2, "learning_rate": 0.3}


@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize("privacy", ["exact", "guarded"])
def test_two_steps_beat_the_commonest_class(classes, privacy):
    frame = cohorts.patients(900, classes=classes)
    models = {"always": "commonest", "steps": {"kind": "two-step", "model": TREES | {"grid": {"depth": [1, 2]}}}}
    study = cohorts.study(classes, models=models, privacy=privacy)
    outcome, _ = cohorts.scoped(study, frame[:800], frame[800:])
    assert outcome.chosen == "steps" and outcome.models["steps"].test.auroc > 0.65
    assert outcome.models["always"].test.auroc == pytest.approx(0.5)
    if classes > 2:
        test = cohorts.rows_in("test", study, frame)
        risks = cohorts.risks(outcome, "steps", test).astype(float)
        assert risks.sum(axis=0) == pytest.approx(1, abs=1e-5)
        expected = log_loss(test["label"], (risks / risks.sum(axis=0)).T)
        assert outcome.models["steps"].test.log_loss == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("resample", [True, False])
def test_resampling_brings_the_rest_to_one_size(resample):
    models = {"steps": {"kind": "two-step", "model": TREES | {"trees": 1, "learning_rate": 1e-6}, "resample": resample}}
    study = cohorts.study(4, models=models, validation={"test_fraction": 0})
    fitted, counts = cohorts.train(study, FRAME).saved["steps"].fitted, FRAME["label"].value_counts()
    case = np.zeros((4, 1), np.float32), np.zeros(1, np.uint32)
    assert fitted.first.risks(*case).item() == pytest.approx(counts.max() / len(FRAME), abs=1e-4)
    rest = counts[1:].sort_index()
    assert fitted.rest.risks(*case).ravel() == pytest.approx(
        [1 / 3] * 3 if resample else list(rest / rest.sum()), abs=0.02
    )


def test_rare_classes_are_pooled_until_the_pool_is_large_enough(tmp_path):
    frame = FRAME.copy()
    frame.loc[frame["id"] < "p00004", "label"] = "e"
    frame.loc[frame["id"].between("p00004", "p00025"), "label"] = "f"
    study = cohorts.study(6, preparation={"pool_classes_under": 12})
    run = fedward.simulate(study, {"A": frame}, out=tmp_path / "run")
    risks = fedward.predict(run, frame).drop(columns="patient")
    assert list(risks) == ["risk_a", "risk_b", "risk_c", "risk_d", "risk_other"]
    assert sum(split.class_rows["other"] for split in run.results.splits.values()) == np.sum(frame["label"] > "d")
    again = fedward.simulate(run.path / "study.yaml", {"A": frame}, out=tmp_path / "again")
    assert again.results.models["trees"].test.outcomes.keys() == run.results.models["trees"].test.outcomes.keys()


def test_two_named_classes_get_a_risk_each_and_the_commonest_is_at_chance_in_folds():
    frame = FRAME[FRAME["label"] < "c"]
    models = {"always": "commonest", "steps": {"kind": "two-step", "model": TREES}}
    table = {"patient": "id", "label": "label", "classes": ["a", "b"], "features": cohorts.FEATURES}
    outcome, _ = cohorts.scoped(cohorts.study(table=table, models=models, validation={"folds": 5}), frame)
    assert cohorts.risks(outcome, "steps", frame).sum(axis=0) == pytest.approx(1, abs=1e-6)
    assert outcome.models["always"].cross_validation[0].auroc == pytest.approx(0.5)
