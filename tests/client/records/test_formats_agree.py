"""The same patients give the same matrix, whatever their codes, units, clock and format."""

from functools import partial

import numpy as np
import pytest

from exporters import MEASURED, PRESCRIBED, patients, write_fhir, write_meds, write_omop, write_plain
from fedward.synthetic import synth
from fedward_client.features.matrix import feature_matrix
from fedward_client.records.model import SCHEMAS
from fedward_client.records.reading import read_records
from fedward_shared.features import FeatureSchema

EVENTS = {"take": ["count", "hours_since"]}
SCHEMA = FeatureSchema.model_validate(
    [
        {"patient": ["age", "sex", "setting", "urgent", "hours_in_hospital", "hours_in_icu", "hours_in_emergency"]},
        {"ward": ["MICU"]},
        {"values": list(MEASURED), "window": ["12h", "all"], "take": ["last", "min", "mean", "count", "hours_since"]},
        {"sequence": ["heart_rate", "lactate"], "step": "8h", "steps": 3},
        {"scores": ["qsofa", "sirs", "sofa", "news2", "shock_index"]},
        {"stays": ["hospital", "icu", "emergency"], "take": ["count", "hours"]},
        {"prescriptions": list(PRESCRIBED), "state": ["started", "running"], "window": "12h"},
        {"cultures": ["blood", "urine"], **EVENTS},
        {"cultures": ["blood", "urine"], "grew": ["none", "pathogen", "contaminant", "gram_negative"], **EVENTS},
        {"susceptibilities": list(PRESCRIBED), "result": ["S", "I", "R"], **EVENTS},
        {"codes": ["A41", "J18"], **EVENTS},
        {"procedures": ["central_line", "surgical"], **EVENTS},
        {"words": ["pneumonia", "sepsis"], **EVENTS},
    ]
)


def cases(records):
    """A case every 5 hours, from before each admission until after its results are back."""
    stays = records.stays
    hours = np.arange(-5, 240, 5) * np.timedelta64(1, "h")
    times = (stays["time"].to_numpy()[:, None] + hours).ravel()
    return np.repeat(stays["patient"].to_numpy(), len(hours)), times


@pytest.mark.parametrize(
    ("write", "result_times"),
    [
        pytest.param(write_plain, True, id="plain"),
        pytest.param(partial(write_plain, local=True), True, id="plain in local codes and units"),
        pytest.param(write_fhir, True, id="fhir"),
        pytest.param(write_meds, False, id="meds"),
        pytest.param(write_omop, False, id="omop"),
        pytest.param(partial(write_omop, ending="csv.gz"), False, id="omop gzipped in capitals"),
        pytest.param(partial(write_omop, ending="parquet", event_ids=True), False, id="omop parquet with event ids"),
    ],
)
def test_the_same_patients_give_the_same_matrix(tmp_path, write, result_times):
    truth = patients(result_times=result_times)
    records, _ = read_records(write(truth, tmp_path))

    # Some of the exports give each order a dose, to show that the two count once.
    assert [name for name in SCHEMAS if len(getattr(records, name)) != len(getattr(truth, name))] in ([], ["doses"])
    assert set(records.doses["prescription"].to_pylist()) <= set(records.prescriptions["prescription"].to_pylist())
    expected, found = (feature_matrix(SCHEMA, one, *cases(truth)) for one in (truth, records))
    # Factors between units have five digits, and the local clock moves a birth by an hour or two.
    same = np.isclose(found, expected, rtol=1e-4, atol=0, equal_nan=True).all(axis=1)
    assert [name for name, agrees in zip(SCHEMA.columns, same, strict=True) if not agrees] == []


def test_a_synthetic_hospital_gives_the_same_matrix_in_its_own_codes_and_units(tmp_path):
    dials = {"shared": {"codes": "shared", "units": "shared"}, "own": {"codes": "local", "units": "si", "files": "csv"}}
    shared, own = (
        read_records(*synth(tmp_path / name, sites=1, patients=40, **dials[name]).values())[0] for name in dials
    )
    schema = FeatureSchema.model_validate([{"values": list(MEASURED), "window": "24h", "take": ["last", "count"]}])
    expected, found = (feature_matrix(schema, one, *cases(shared)) for one in (shared, own))
    assert np.isfinite(expected).mean() > 0.2
    np.testing.assert_allclose(found, expected, rtol=1e-3)


def test_every_column_of_that_matrix_varies():
    truth = patients()
    matrix = feature_matrix(SCHEMA, truth, *cases(truth))
    assert [name for name, row in zip(SCHEMA.columns, matrix, strict=True) if len(np.unique(row)) < 2] == []
