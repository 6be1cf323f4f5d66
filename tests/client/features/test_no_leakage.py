"""Changing or deleting whatever became known at or after the prediction time changes no feature."""

import numpy as np
import pytest

from fedward_client.features.matrix import feature_matrix
from fedward_shared.features import FeatureSchema
from fedward_shared.features.schema import ENTRIES

HOUR = 3_600_000_000
ENDINGS = ("end", "replaced", "death")


def as_it_stood(facts, t):
    """The export that would have been made at t."""

    def seen(table, row):
        row = row | {key: None for key in ENDINGS if row.get(key) is not None and row[key] >= t}
        if table == "cultures" and row["time"] < t <= row["known"]:  # Drawn, and still pending.
            return [row | {"organism": "unknown", "known": t}]
        return [row] if table == "patients" or row["known"] < t else []

    return {table: [one for row in rows for one in seen(table, row)] for table, rows in facts.items()}


def with_another_future(facts, other, t, rng):
    """The same past, then other endings, other results, and other facts, many of them about times before t."""

    def soon():
        return t + int(rng.choice([0, 0, 1, 5 * HOUR]))

    future = as_it_stood(facts, t)
    for table, rows in future.items():
        for row in rows:
            row |= {key: soon() for key in ENDINGS if key in row and row[key] is None}
            if table == "cultures" and row["known"] >= t:
                row |= {"organism": "Escherichia coli", "known": soon()}
        if table != "patients":
            changes = {"stays": {"stay": "new"}, "cultures": {"time": t}}.get(table, {})
            rows += [row | changes | {"known": soon()} for row in other[table]]
    return future


@pytest.mark.parametrize("seed", range(12))
def test_the_future_changes_no_feature(seed, untidy, records_of, every_kind):
    schema, facts, rng = FeatureSchema.model_validate(every_kind), untidy(seed), np.random.default_rng(seed)
    # Every hour is computed at once, as in training; then one moment alone, as in prediction.
    hours = np.arange(70) * HOUR
    patients, times = np.repeat(np.arange(3), len(hours)), np.tile(hours, 3).astype("datetime64[us]")
    trained_on = feature_matrix(schema, records_of(facts), patients, times)
    for t in rng.choice(hours[1:], 3).tolist():
        now = times == np.datetime64(t, "us")
        for export in (as_it_stood(facts, t), with_another_future(facts, untidy(seed + 1000), t, rng)):
            predicted_from = feature_matrix(schema, records_of(export), patients[now], times[now])
            differs = (predicted_from.view(np.uint32) != trained_on[:, now].view(np.uint32)).any(axis=1)
            assert not np.array(list(schema.columns))[differs].tolist()


def test_the_property_covers_every_kind_and_can_fail(untidy, records_of, every_kind):
    schema = FeatureSchema.model_validate(every_kind)
    assert {entry.key for entry in schema.entries} == set(ENTRIES)
    patients, times = np.arange(3), np.full(3, 40 * HOUR).astype("datetime64[us]")
    for entry in every_kind:
        one = FeatureSchema.model_validate([entry])
        assert any(
            feature_matrix(one, records_of(untidy(seed)), patients, times).tobytes()
            != feature_matrix(one, records_of(as_it_stood(untidy(seed), 20 * HOUR)), patients, times).tobytes()
            for seed in range(10)
        ), entry


def test_the_onset_and_a_death_change_no_feature_even_once_past(untidy, records_of, every_kind):
    schema, facts = FeatureSchema.model_validate(every_kind), untidy(0)
    blind = facts | {
        "observations": [row for row in facts["observations"] if row["concept"] != "sepsis_onset"],
        "patients": [row | {"death": None} for row in facts["patients"]],
    }
    assert blind["observations"] != facts["observations"]
    cases = np.arange(3), np.full(3, 70 * HOUR).astype("datetime64[us]")
    first, second = (feature_matrix(schema, records_of(export), *cases) for export in (facts, blind))
    assert first.tobytes() == second.tobytes()
