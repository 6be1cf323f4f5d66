"""What the coordinator can read out of its own view of a run."""

import numpy as np
import pandas as pd
import pytest

import attack
import cohorts
from fedward_server.trees import boosting
from fedward_simulations.loading import load_sites


def wide_cohort(patients, rows):
    """Forty measurements that stay the same over a patient's rows, four of which bear on the label."""
    random = np.random.default_rng(1)
    values = random.normal(size=(patients, 40))
    ill = random.logistic(size=patients) < values[:, :4].sum(axis=1) - 3
    frame = pd.DataFrame(values).add_prefix("x").assign(id=range(patients), label=np.where(ill, "yes", "no"))
    return frame.loc[frame.index.repeat(rows)]


def view(frame, privacy):
    features = dict.fromkeys(frame.columns[:40], "number")
    study = cohorts.study(features=features, privacy=privacy, models={"trees": {"kind": "boosted-trees"}})
    halves = {"a": frame[frame["id"] % 2 == 0], "b": frame[frame["id"] % 2 == 1]}
    return attack.coordinator_view(study, load_sites(study, halves))


@pytest.mark.parametrize("rows", [1, 12])
def test_a_default_run_gives_no_row_away_and_an_exact_run_does(rows):
    frame = wide_cohort(4000, rows)
    assert all(attack.every_route(view(frame, "exact")))
    assert not any(attack.every_route(view(frame, "guarded")))


def test_noise_of_one_row_would_not_hide_a_patient_with_many(monkeypatch):
    monkeypatch.setattr(boosting, "patient_rows", lambda _: 1.0)
    monkeypatch.setattr("fedward_client.trees.boosting.PATIENT_CAP", np.inf)
    assert attack.read_by_sign(view(wide_cohort(4000, 12), "guarded"), False)


def test_no_root_cell_holds_a_few_patients_for_averaging_over_trees_to_find():
    frame = wide_cohort(2000, 1).assign(dx=[f"rare {i}" if i < 60 else "ab"[i % 2] for i in range(2000)])
    frame.loc[:2, "x0"], frame.loc[3:, "x1"] = np.nan, np.nan
    features = {"x0": "number", "x1": "number", "x2": "number", "dx": list(frame["dx"].unique())}
    study = cohorts.study(features=features)
    seen = attack.coordinator_view(study, load_sites(study, {"a": frame[::2], "b": frame[1::2]}))
    assert min(np.unique(column, return_counts=True)[1].min() for column in seen.bins) >= 7
