import numpy as np
import pytest

import cohorts
from fedward_shared.errors import FedwardError


def run(privacy, **preparation):
    frame, random = cohorts.patients(1200, rows=1), np.random.default_rng(1)
    extra = {
        "seldom": np.where(random.random(1200) < 0.8, np.nan, frame.ph + random.normal(size=1200)),
        "flat": np.where(random.random(1200) < 0.97, 36.6, random.normal(38, 1, 1200)),
        "acid": -10 * frame.ph + random.normal(0, 0.1, 1200),
        "frailty": frame.age + random.normal(0, 25, 1200),
    }
    groups = {"fed": np.where(random.random(1200) < 0.98, "a", "b"), "old": np.where(frame.age > 55, "a", "b")}
    groups["young"] = np.where(frame.age > 55, "b", "a")
    features = cohorts.FEATURES | dict.fromkeys(extra, "number") | {name: ["a", "b"] for name in groups}
    study = cohorts.study(features=features, models={"m": "logistic"}, privacy=privacy, preparation=preparation)
    frame = frame.assign(**extra, **groups)
    outcome, _ = cohorts.scoped(study, frame[:500], frame[500:])
    assert not set(outcome.left_out) & {term["feature"] for term in outcome.models["m"].facts["odds_ratios"]}
    return outcome.left_out


@pytest.mark.parametrize("privacy", ["exact", "guarded"])
@pytest.mark.parametrize(
    ("preparation", "expected"),
    [
        ({}, {}),
        ({"max_missing": 0.5}, {"seldom": "missing in more than 50%"}),
        ({"max_missing": 0}, {"seldom": "missing", "lactate": "missing"}),
        ({"max_commonest": 0.95}, {"flat": "one value in more than 95%", "fed": "one value"}),
        ({"max_correlation": 0.9}, {"acid": "correlates with ph (-0.9", "young": "correlates with old"}),
        ({"max_correlation": 0.9, "leave_out": ["ph"]}, {"ph": "by the study", "young": "old"}),
    ],
)
def test_each_filter_leaves_out_what_is_beyond_its_limit(privacy, preparation, expected):
    left_out = run(privacy, **preparation)
    assert set(left_out) == set(expected)
    assert all(words in left_out[name] for name, words in expected.items())


def test_filters_that_leave_nothing_are_refused():
    with pytest.raises(FedwardError, match="leaves no feature"):
        run("exact", max_commonest=0.005, max_missing=0, leave_out=["age", "ph", "acid", "frailty"])
