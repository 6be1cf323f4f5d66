"""Neither task's cases or features change with what became known at or after their time."""

import numpy as np
import pytest

from fedward_client.tasks import task_cases
from fedward_shared.tasks import parse_task
from wards import clock, fact, order, rows_of, ward

REVIEW, EMPIRIC = parse_task("antibiotic-review"), parse_task({"name": "empiric-therapy", "free_days": 1})
SERIES = parse_task({"name": "empiric-therapy", "free_days": 1, "variant": "time-series"})
PATIENTS, HOURS = 12, 120


def untidy(seed):
    """Times lie on a coarse grid, so that many facts share one."""
    rng = np.random.default_rng(seed)

    def pick(*values):
        return values[rng.integers(len(values))]

    def some(count, make):
        times = (6 * int(time) for time in rng.integers(HOURS // 6, size=count * PATIENTS))
        return [make(time) | {"patient": i % PATIENTS} for i, time in enumerate(times)]

    def after(time, *more):
        return pick(time, time + 6, time + 30, *more)

    def version(time, **more):
        return fact(time, known=(known := after(time)), replaced=pick(None, None, known + 6), **more)

    def ordered(time):
        known, end = pick(time - 6, time - 6, time, time + 6), after(time, None)
        more = {"planned_end": after(time + 6, None), "replaced": pick(None, None, None, known + 12)}
        more |= {
            "indication": pick(None, "sepsis", "urosepsis", "pneumonia"),
            "single": end == time and pick(True, False),
        }
        return order(pick(*"abc"), drug(), time, end, known=known, dose_grams=pick(1, 2), **more)

    def drug():
        return pick("CRO", "AMP")

    isolate = {"organism": "Klebsiella pneumoniae"}
    return {
        "patients": [{"id": f"{i:02}", "birth": -400_000} for i in range(PATIENTS)],
        "stays": some(1, lambda _: fact(-6, kind="hospital", end=pick(None, 60)))
        + some(1, lambda _: fact(54, kind="hospital"))
        + some(1, lambda time: fact(time, known=after(time), kind="icu", end=pick(None, time + 36))),
        "observations": some(8, lambda time: version(time, concept=pick("creatinine", "crp"), value=pick(1, 3))),
        "prescriptions": some(5, ordered),
        "doses": some(6, lambda time: fact(time, known=after(time), drug=drug(), prescription=pick("a", None))),
        "cultures": some(1, lambda time: version(time, specimen="blood", culture=str(time), **isolate)),
        "susceptibilities": some(1, lambda time: version(time, drug=drug(), result=pick(*"SIR"), **isolate)),
        "reviews": some(5, lambda time: fact(time, prescription=pick("a", None), decision=pick("stop", "continue"))),
    }


def as_it_stood(facts, t):
    """The export that would have been made at t."""

    def seen(table, row):
        row = row | {key: None for key in ("end", "replaced") if row.get(key) is not None and row[key] >= t}
        if table == "cultures" and row["time"] < t <= row["known"]:
            return [row | {"organism": "unknown", "known": t}]
        return [row] if table == "patients" or row["known"] < t else []

    return {table: [one for row in rows for one in seen(table, row)] for table, rows in facts.items()}


def with_another_future(past, other, t):
    """Orders stop soon, and other facts become known, many of them about times before t."""
    future = dict(
        past,
        prescriptions=[row | {"end": t + 1 if row["end"] is None else row["end"]} for row in past["prescriptions"]],
    )
    for table in ("observations", "prescriptions", "doses", "susceptibilities", "reviews"):
        known = t + (table == "prescriptions")
        future[table] = future[table] + [row | {"known": known} for row in other[table]]
    return future


def features(task, rows):
    kept = ("patient", "prescription", *task.layout.features)
    return sorted((tuple(row.get(name) for name in kept) for row in rows), key=str)


def listed(task, facts, t):
    return features(task, rows_of(task, task_cases(task, ward(**facts), False, clock(t))))


@pytest.mark.parametrize("task", [REVIEW, EMPIRIC, SERIES], ids=["review", "empiric", "series"])
@pytest.mark.parametrize("seed", range(3))
def test_the_future_changes_no_case_and_the_worklist_has_the_features_of_training(task, seed):
    facts = untidy(seed)
    trained_on = rows_of(task, task_cases(task, ward(**facts), True))
    hours = np.unique([row["hour"] for row in trained_on])
    assert len(hours) >= 4
    for t in np.random.default_rng(seed).choice(hours, 4, replace=False):
        past = as_it_stood(facts, t)
        if task is not REVIEW:  # An order's indication counts at the very moment that it is written.
            past["prescriptions"] += [row for row in facts["prescriptions"] if row["known"] == t]
        now = listed(task, facts, t)
        assert now == listed(task, past, t) == listed(task, with_another_future(past, untidy(seed + 100), t), t)
        assert set(features(task, [row for row in trained_on if row["hour"] == t])) <= set(now)


def test_every_feature_of_a_prescription_varies_in_these_records():
    matrix = np.hstack([task_cases(REVIEW, ward(**untidy(seed)), True).matrix for seed in range(3)])
    own = dict(zip(REVIEW.layout.features, matrix, strict=True))
    fixed = {name for name in list(own)[len(REVIEW.features.columns) :] if len(np.unique(own[name])) < 2}
    assert fixed == {"route"}
