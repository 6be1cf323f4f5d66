"""The schema as people write it, and worked examples of what it gives."""

import re
from pathlib import Path

import numpy as np
import pytest
import yaml

from fedward_client.features.matrix import feature_matrix
from fedward_client.records.model import Records, table_of
from fedward_shared.errors import FedwardError
from fedward_shared.features import FeatureSchema
from fedward_shared.vocabulary.concepts import Concept

HOUR = 3_600_000_000


def schema_of(text):
    return FeatureSchema.parse(yaml.safe_load(text), "study.yaml")


def observed(*rows, **more):
    """Records from (concept, hour, value)."""
    concepts, hours, values = zip(*rows, strict=True)
    columns = {"time": [hour * HOUR for hour in hours], "concept": concepts, "value": values}
    return Records.of(observations=table_of("observations", patient=[0] * len(rows), **columns, **more))


def at_hours(schema, records, *hours, concepts=None):
    times = (np.array(hours) * HOUR).astype("datetime64[us]")
    return feature_matrix(schema, records, np.zeros(len(hours), np.int32), times, concepts)


def test_entries_fix_the_names_and_order_of_columns():
    schema = schema_of("""
        - {values: [sbp, heart_rate/sbp], window: [6h, 2d..1d], take: [last, max]}
        - {values: temperature, window: 24h, take: [under, within], range: [36, 38.5]}
        - {patient: sex}
    """)
    sources, windows = ("sbp", "heart_rate_per_sbp"), ("6h", "2d_to_1d")
    expanded = [f"{source}_{take}_{window}" for source in sources for window in windows for take in ("last", "max")]
    assert list(schema.columns) == [*expanded, "temperature_under_36_24h", "temperature_within_36_38.5_24h", "sex"]
    assert schema.columns["sex"].categories == ("female", "male")
    assert schema.measurements == {"sbp_last_6h": "sbp"}


def test_a_schema_survives_being_saved(every_kind, tmp_path):
    schema = FeatureSchema.model_validate(every_kind)
    (tmp_path / "features.yaml").write_text(schema.to_yaml())
    for copy in FeatureSchema.read(tmp_path / "features.yaml"), schema.model_validate_json(schema.model_dump_json()):
        assert list(copy.definitions.items()) == list(schema.definitions.items())
        assert copy.model_dump_json() == schema.model_dump_json()


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ("{value: sbp}", "Did you mean 'values'"),
        ("sbp", "`key: value` pairs"),
        ("{values: sbp, scores: sofa}", "in one entry"),
        ("{values: sbp}", "window: this key is needed"),
        ("{values: sbp, window: 24}", "not a length of time"),
        ("{values: sbp, window: 6h..24h}", "earlier edge first"),
        ("{values: sbp, window: 6h..-1h}", "not a length of time"),
        ("{values: [], window: 6h}", "the list is empty"),
        ("{values: sepsis_onset, window: 6h}", "gives the label away"),
        ("{values: sbp/sepsis_onset, window: 6h}", "gives the label away"),
        ("{sequence: scored_hour, step: 1h, steps: 2}", "gives the label away"),
        ("{measurements: [sbp, sepsis_onset]}", "gives the label away"),
        ("{values: hart_rate, window: 6h}", "Did you mean 'heart_rate'"),
        ("{values: weight, window: 6h, fill: normal}", "no normal range"),
        ("{values: sbp, window: 6h, range: [1, 2]}", "act on under"),
        ("{values: sbp, window: 6h, take: within, threshold: 2}", "nothing is within"),
        ("{values: sbp, window: 6h, take: slope, fill: normal}", "`fill` acts on"),
        ("{sequence: urine_output, step: 1h, steps: 2, take: sum, carry: 1h}", "count twice"),
        ("{sequence: [a, b, c, d, e, f], step: 1h, steps: 1000}", "over 10,000 columns"),
        ("{prescriptions: tzp}", "Did you mean 'TZP'"),
        ("{cultures: blood, grew: E. coli}", "not an organism"),
        ("{diagnoses: A41}", "not a group of diagnoses"),
        ("{codes: A40-A41}", "not the start of a code"),
        ("{procedures: any, take: hours}", "only stays"),
        ("{ward: [MICU, micu]}", "listed twice"),
        ("{patient: age}, {patient: age}", "two entries make the column age"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(entry, problem):
    with pytest.raises(FedwardError, match=problem):
        schema_of(f"[{entry}]").check({})


def test_a_trend_is_per_hour_and_extended_to_the_prediction_time():
    schema = schema_of("[{values: temperature, window: 4h, take: [slope, intercept, count]}]")
    records = observed(("temperature", 5, 30), ("temperature", 6, 37), ("temperature", 8, 38), ("temperature", 10, 30))
    assert at_hours(schema, records, 10)[:, 0].tolist() == [0.5, 39, 2]


def test_a_late_result_and_a_correction_count_from_when_they_are_known():
    rows = ("lactate", 0, 9), ("lactate", 0, 2), ("lactate", 1, 1)
    records = observed(*rows, known=[3 * HOUR, 5 * HOUR, 1 * HOUR], replaced=[5 * HOUR, None, None])
    last, highest = at_hours(schema_of("[{values: lactate, window: all, take: [last, max]}]"), records, 3, 4, 5, 6)
    assert (last.tolist(), highest.tolist()) == ([1, 1, 1, 1], [1, 9, 9, 2])


def test_a_sequence_comes_back_as_cases_steps_and_channels():
    schema = schema_of("[{patient: age}, {sequence: [sbp, gcs], step: 1h, steps: 4, carry: 1h, fill: normal}]")
    records = observed(("sbp", 0, 80), ("sbp", 0, 90), ("gcs", 3, 7))
    (sequence,) = schema.sequences(at_hours(schema, records, 4))
    assert sequence.tolist() == [[[85, 15, 0, 1], [90, 15, 1, 1], [110, 15, 1, 1], [110, 7, 1, 0]]]


def test_a_study_can_use_its_own_concept():
    schema, own = schema_of("[{values: ferritin, window: 1h, fill: normal}]"), {"ferritin": Concept(normal=(20, 300))}
    assert at_hours(schema, observed(("ferritin", 0, 900)), 1, 2, concepts=own).tolist() == [[900, 160]]


@pytest.mark.parametrize(("stay", "hour"), [("a", 2), ("a", 0), (None, 2)])
def test_a_code_never_describes_the_stay_in_progress(stay, hour):
    records = Records.of(
        stays=table_of("stays", patient=[0], time=[HOUR], end=[9 * HOUR], stay=["a"], kind=["hospital"]),
        diagnoses=table_of("diagnoses", patient=[0], time=[hour * HOUR], stay=[stay], code=["A41"], edition=["icd-10"]),
    )
    counts = at_hours(schema_of("[{diagnoses: sepsis}, {codes: A}, {stays: hospital}]"), records, 5, 9, 10)
    assert counts.tolist() == [[0, 0, 1]] * 3


def test_a_culture_with_only_a_date_is_seen_from_that_day_s_end():
    columns = {"patient": [0, 0], "time": [0, 0], "known": [72 * HOUR] * 2, "only_date": [True, False]}
    records = Records.of(cultures=table_of("cultures", specimen=["blood", "urine"], **columns))
    assert at_hours(schema_of("[{cultures: [blood, urine]}]"), records, 1, 24, 25).tolist() == [[0, 0, 1], [1, 1, 1]]


def test_the_manual_s_examples_are_valid():
    examples = re.findall(r"```yaml\n(.*?)```", (Path(__file__).parents[3] / "docs/features.md").read_text(), re.S)
    assert examples
    for example in map(yaml.safe_load, examples):
        FeatureSchema.parse(example["task"]["features"] if "task" in example else example, "docs").check({})
