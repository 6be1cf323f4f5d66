import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from fedward_client.records.model import table_of
from fedward_client.tasks.suspicion import suspicion_times

START = np.datetime64("2150-01-01", "us")
moments = st.lists(st.tuples(st.integers(0, 2), st.integers(0, 14).map(lambda step: step * 12)), max_size=8)


def facts(name, pairs):
    return table_of(name, patient=[p for p, _ in pairs], time=[START + np.timedelta64(h, "h") for _, h in pairs])


@given(moments, moments, st.booleans())
def test_suspicion_equals_a_search_of_all_pairs(drugs, cultures, equal_times):
    def suspected(patient, start):
        near = [h for p, h in cultures if p == patient and -72 <= h - start <= 24 and (equal_times or h != start)]
        return min([start, *near]) if near else np.nan

    times = suspicion_times(facts("prescriptions", drugs), facts("cultures", cultures), equal_times)
    np.testing.assert_array_equal((times - START) / np.timedelta64(1, "h"), [suspected(*drug) for drug in drugs])


def test_a_culture_with_only_a_date_may_be_from_any_time_that_day():
    drawn = ["2150-01-01", "2150-01-01", "2150-01-01T09:00"]
    cultures = table_of("cultures", patient=[0, 1, 1], time=drawn, only_date=[True, True, False])
    drugs = table_of("prescriptions", patient=[0, 0, 1], time=["2150-01-04T23:59", "2150-01-05", "2150-01-02"])
    expected = np.array(["2150-01-01", "NaT", "2150-01-01T09:00"], "datetime64[us]")
    np.testing.assert_array_equal(suspicion_times(drugs, cultures), expected)


def test_suspicion_matches_mimic_code(reference):
    folder = reference / "mimic-iv"
    expected = pd.read_csv(folder / "reference" / "suspicion_of_infection.csv")
    drugs = pd.read_csv(folder / "reference" / "antibiotic.csv")
    drugs = drugs.sort_values(["subject_id", "starttime", "stoptime", "antibiotic"], na_position="first")
    expected = expected.sort_values(["subject_id", "ab_id"])
    events = pd.read_csv(folder / "hosp" / "microbiologyevents.csv.gz")
    only_date = events["charttime"].isna().to_numpy()
    drawn = pd.to_datetime(events["charttime"].fillna(events["chartdate"]), format="ISO8601")
    times = suspicion_times(
        table_of("prescriptions", patient=drugs["subject_id"].tolist(), time=drugs["starttime"].tolist()),
        table_of("cultures", patient=events["subject_id"].tolist(), time=drawn.to_numpy(), only_date=only_date),
        equal_times=False,
    )
    assert (len(times), np.count_nonzero(~np.isnat(times))) == (903, 791)
    np.testing.assert_array_equal(times, pd.to_datetime(expected["suspected_infection_time"]).to_numpy())
