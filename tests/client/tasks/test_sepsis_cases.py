from dataclasses import replace

import numpy as np
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedward_client.records.model import Records, table_of
from fedward_client.tasks import task_cases
from fedward_client.tasks.sepsis.onsets import qsofa_onsets, sepsis3_onsets
from fedward_client.tasks.sepsis.utility import alarm_gains
from fedward_shared.errors import FedwardError
from fedward_shared.tasks import parse_task
from fedward_shared.tasks.words import Words

START, HOUR = np.datetime64("2150-03-10T07:00", "us"), np.timedelta64(1, "h")
COLUMNS = {
    "stays": ("patient", "time", "end", "kind", "stay"),
    "observations": ("patient", "time", "concept", "value", "known", "replaced"),
    "prescriptions": ("patient", "time", "drug", "route"),
    "cultures": ("patient", "time"),
    "notes": ("patient", "time", "text"),
    "diagnoses": ("patient", "time", "stay", "code", "edition"),
    "patients": ("id", "birth"),
}


def records(**tables):
    """Build records from rows in the order of COLUMNS, with times in hours from START."""

    def column(name, values):
        if name not in ("time", "end", "known", "replaced", "birth"):
            return list(values)
        return [None if hours is None else START + np.timedelta64(round(hours * 60), "m") for hours in values]

    def table(name, rows):
        columns = zip(COLUMNS[name], zip(*rows, strict=True), strict=False)
        return table_of(name, **{field: column(field, values) for field, values in columns})

    return Records.of(**{name: table(name, rows) for name, rows in tables.items()})


def cases(given, labelled=True, **options):
    features = [{"values": "heart_rate", "window": "all"}]
    return task_cases(parse_task({"name": "sepsis-warning", "features": features} | options), given, labelled)


def hours(times):
    return ((times - START) / HOUR).tolist()


def rows(table):
    return list(zip(map(int, table.ids.to_pylist()), hours(table.times), table.labels.tolist(), strict=True))


def onset(patient, hour):
    return (patient, hour, "sepsis_onset", 1)


stays = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 400), st.integers(0, 120)), min_size=1, max_size=6)
onsets = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 500)), min_size=1, max_size=4)


@given(stays, onsets, st.sampled_from([("hour", 1), ("hour", 6), ("day", 24), ("day", 48)]), st.booleans())
def test_cases_and_labels_equal_a_slow_twin(stays, onsets, spacing, repeat):
    (every, horizon), spells, expected = spacing, [], []
    stays = sorted((patient, start / 2, (start + length) / 2) for patient, start, length in stays)
    onsets = [(patient, hour / 2) for patient, hour in onsets]
    for patient, start, end in stays:
        if spells and spells[-1][0] == patient and start <= spells[-1][2]:
            spells[-1][2] = max(spells[-1][2], end)
        else:
            spells.append([patient, start, end])
    for patient, start, end in spells:
        own, step = [hour for p, hour in onsets if p == patient and hour >= start - 48], 24 if every == "day" else 1
        for time in range(int(start) + step, int(end) + 1, step):
            if repeat or not any(hour <= time for hour in own):
                expected.append((patient, time, any(time < hour <= time + horizon for hour in own)))
    given = records(stays=[(*stay, "ward") for stay in stays], observations=[onset(*pair) for pair in onsets])
    table = cases(given, every=every, horizon_hours=horizon, after_onset="repeat" if repeat else "auto")
    assert rows(table) == expected


def test_a_case_sees_its_own_hour_and_stops_at_the_onset():
    values = [(0, hour + 0.5, "heart_rate", 70 + hour) for hour in range(12)]
    table = cases(records(stays=[(0, 0.25, 12, "hospital")], observations=[*values, onset(0, 9)]))
    assert rows(table) == [(0, hour, hour >= 3) for hour in range(1, 9)]
    assert table.matrix[0].tolist() == list(range(70, 78))
    np.testing.assert_allclose(table.gains[:4], [4 / 6, 5 / 6, 1, 10 / 9], rtol=1e-6)
    assert "4 of 12 cases were set aside: sepsis had already begun." in table.notes


def test_prediction_does_not_depend_on_labels():
    given = records(
        stays=[(0, 0, 30, "hospital"), (1, 0, None, "hospital")],
        observations=[(0, 2, "heart_rate", 90), (1, 3, "heart_rate", 80), onset(0, 9), onset(1, 20)],
    )
    blind = replace(given, observations=given.observations.filter(pc.field("value") > 1))
    seen, unseen = (task_cases(parse_task("sepsis-warning"), each, False) for each in (given, blind))
    assert seen.labels is seen.gains is None
    assert hours(seen.times) == hours(unseen.times) == [*range(1, 31), 1, 2, 3, 4]
    np.testing.assert_array_equal(seen.matrix, unseen.matrix)
    trained = task_cases(parse_task("sepsis-warning"), given, True)
    np.testing.assert_array_equal(trained.matrix, seen.matrix[:, :8])


def test_a_stay_without_an_end_lasts_until_its_last_measurement():
    given = records(
        stays=[(0, 0, None, "hospital"), (0, 500, None, "hospital")],
        observations=[(0, 8.5, "heart_rate", 80), (0, 501, "heart_rate", 80), onset(1, 0)],
    )
    assert hours(cases(given, False).times) == [*range(1, 10), 501, 502]
    labelled = cases(given)
    assert hours(labelled.times) == [1, 2] and "has not ended" in labelled.notes[-1]


def test_an_absurd_end_does_not_make_millions_of_cases():
    table = cases(records(stays=[(0, 0, 24 * 365 * 800, "hospital")]), False)
    assert len(table.times) == 365 * 24 and "longest_stay_days" in table.notes[0]


def test_only_the_named_kinds_of_stay_have_cases():
    given = records(stays=[(0, 0, 50, "hospital"), (0, 10, 13, "icu")])
    assert hours(cases(given, False, stays="icu").times) == [11, 12, 13]
    with pytest.raises(FedwardError, match="no stays of kind emergency"):
        cases(given, False, stays="emergency")


def test_the_challenges_own_example():
    """Labels 0, 0, 0, 0, 1, 1 and alarms 0, 0, 1, 1, 1, 1 have a utility of 3.388889 in its scoring code."""
    silence = -2 / 9
    assert alarm_gains(np.arange(6.0) - 10)[2:].sum() + silence == pytest.approx(3.388889)


def test_the_papers_filters():
    vitals = [(1, "sbp"), (2, "dbp"), (3, "glucose"), (25, "sbp"), (26, "sbp"), (27, "dbp"), (28, "wbc")]
    given = records(
        patients=[("0", -18 * 8766), ("1", -17 * 8766), ("2", None)],
        stays=[(patient, 0, 72, "hospital") for patient in range(3)],
        observations=[(patient, hour, concept, 90) for patient in range(3) for hour, concept in vitals],
    )
    table = cases(given, False, every="day", complete={}, min_age_years=18)
    assert (table.ids.to_pylist(), hours(table.times)) == (["0", "2"], [24, 24])
    assert [note[:6] for note in table.notes] == ["3 of 9", "4 of 6"]


@pytest.mark.parametrize(
    ("platelets", "route", "culture", "expected"),
    [
        ([(0, 200), (90.5, 90)], "intravenous", 99, [91]),
        ([(0, 200), (110, 90)], "intravenous", 99, [99]),
        ([(0, 200), (110, 90)], None, 105, [100]),
        ([(0, 200), (110, 120)], "intravenous", 99, []),  # One point.
        ([(0, 200), (123.5, 90)], "intravenous", 99, []),  # Too late.
        ([(hour, 90) for hour in range(0, 140, 12)], "intravenous", 99, []),  # Low all along.
        ([(40, 90), (90, 200), (95, 90)], "intravenous", 99, [96]),  # From the lowest score so far.
        ([(0, 200), (110, 90)], "other", 99, []),
        ([(0, 200), (110, 90)], "oral", 10, []),
    ],
)
def test_sepsis_3(platelets, route, culture, expected):
    given = records(
        observations=[(0, hour, "platelets", value) for hour, value in platelets],
        prescriptions=[(0, 100, "TZP", route)],
        cultures=[(0, culture)],
        stays=[(0, 0, 200, "hospital")],
    )
    assert hours(sepsis3_onsets(given).times) == expected
    table = cases(given)
    assert table.labels.sum() == 6 * len(expected) and "`sepsis-3`" in table.notes[0]


@pytest.mark.parametrize(
    ("rate", "pressure", "note", "expected"),
    [
        ((1, 23), (5, 99), (20, "pnuemonia"), [20]),
        ((9, 23), (5, 99), (1, "abscesso"), [9]),
        ((1, 22), (5, 99), (20, "pneumonia"), []),
        ((1, 23), (5, 100), (20, "pneumonia"), []),
        ((1, 23), (5, 99), (25, "pneumonia"), []),
        ((1, 23), (5, 99), (20, "fracture"), []),
    ],
)
def test_the_papers_qsofa(rate, pressure, note, expected):
    values = [(0, rate[0], "respiratory_rate", rate[1]), (0, pressure[0], "sbp", pressure[1])]
    assert hours(qsofa_onsets(records(observations=values, notes=[(0, *note)]), Words()).times) == expected


def test_children_are_not_trained_on_as_negative():
    given = records(
        patients=[("0", -15 * 8766), ("1", -16 * 8766)],
        stays=[(0, 0, 2, "ward"), (1, 0, 2, "ward")],
        observations=[(0, 1, "sbp", 80)],
        prescriptions=[(0, 1, "TZP")],
        cultures=[(0, 1)],
    )
    table = cases(given)
    assert table.ids.to_pylist() == ["1", "1"] and "under the age of 16" in table.notes[-1]
    with pytest.raises(FedwardError, match="also the `second_label`"):
        cases(given, second_label="sepsis-3")


def test_a_corrected_value_makes_no_label():
    values = [(0, 1, "respiratory_rate", 30, 1, None), (0, 1, "sbp", 12, 1, 2), (0, 1, "sbp", 120, 2, None)]
    assert not qsofa_onsets(records(observations=values, notes=[(0, 3, "sepsis")]), Words())


CODED = {
    "stays": [(p, start, start + 24, "hospital", f"{p}-{start}") for p in range(3) for start in (0, 100)],
    "diagnoses": [
        (0, 110, "0-0", "A419", "icd-10"),  # Entered during the next stay.
        (0, 124, "0-100", "A400", "icd-10"),
        (1, 24, "1-0", "4019", "icd-9-cm"),
        (1, 124, "1-100", "0389", "icd-9-cm"),
        (2, 10, None, "A4151", "icd-10-gm"),
    ],
}


def test_codes_label_whole_stays():
    table = cases(records(**CODED), label="icd-10", every="day")
    assert rows(table) == [(0, 24, 1), (0, 124, 0), (1, 24, 0), (1, 124, 1), (2, 24, 1)]
    assert table.gains is None and "1 of 6 cases" in table.notes[0]
    assert cases(records(**CODED), label="icd-10", every="day", codes={"icd_10": "A40"}).labels.tolist()[:2] == [0, 1]


def test_the_second_label_is_that_of_the_stay():
    given = records(**CODED, observations=[onset(0, 110), onset(1, 110)])
    assert cases(given, label="icd-10", second_label="source", every="day").second_labels.tolist() == [0, 1, 0, 1, 0]
    table = cases(given, second_label="icd-10")
    assert table.second_labels.tolist() == [1] * 24 + [0] * 9 + [0] * 24 + [1] * 9 + [1] * 24 + [0] * 24


@pytest.mark.parametrize(
    ("options", "lacking"),
    [
        ({}, ["`sepsis-3` needs the table `prescriptions` and the table `cultures`"]),
        ({"label": "source"}, ["observations of `sepsis_onset`"]),
        (
            {"label": "qsofa", "second_label": "icd-10"},
            ["`notes` and observations of `respiratory_rate`,", "diagnoses"],
        ),
    ],
)
def test_a_site_is_told_what_its_label_lacks(options, lacking):
    given = records(stays=[(0, 0, 5, "icu")], observations=[(0, 1, "sbp", 90)])
    with pytest.raises(FedwardError) as error:
        cases(given, **options)
    assert all(text in problem for text, problem in zip(lacking, error.value.problems, strict=True))
    assert len(cases(given, False, **options).times) == 5
