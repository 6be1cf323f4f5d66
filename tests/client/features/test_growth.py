"""Weight for age, and patients' attributes."""

import csv

import numpy as np
import pytest
from scipy.stats import norm

from fedward_client.features.growth import weight_for_age
from fedward_client.features.matrix import feature_matrix
from fedward_client.records.model import Records, Setting, table_of
from fedward_client.tasks.needs import feature_notes
from fedward_shared.errors import FedwardError
from fedward_shared.features import FeatureSchema

MONTH = 30.4375 * 24 * 3_600_000_000
HEADER = "Sex,Agemos,L,M,S\n"


def test_the_cdcs_percentiles_come_back_as_their_z_scores(reference):
    paths = [reference / "cdc-growth" / name for name in ("wtage.csv", "wtageinf.csv")]
    older, infants = (list(csv.DictReader(path.read_text().splitlines())) for path in paths)
    rows = older + [row for row in infants if float(row["Agemos"]) < 24]
    months, sex = (np.array([float(row[name]) for row in rows]) for name in ("Agemos", "Sex"))
    for percentile in (3, 50, 97):
        weights = np.array([float(row[f"P{percentile}"]) for row in rows])
        assert weight_for_age(paths, weights, months, sex - 1) == pytest.approx(norm.ppf(percentile / 100), abs=1e-4)
    boy = weight_for_age(paths, np.full(2, 9.7), np.array([9.5, 240.1]), np.zeros(2))
    assert boy == pytest.approx([0.207, np.nan], abs=5e-4, nan_ok=True)


def test_a_weight_is_scored_at_the_age_of_its_weighing(tmp_path):
    (path := tmp_path / "lms.csv").write_text(HEADER + "1,0,1,4,0.1\n1,10,1,8,0.3\n2,0,0,5,0.1\n2,10,0,5,0.1\n")
    patients = table_of("patients", id=list("abcd"), sex=["male", "female", None, "male"], birth=[0, 0, 0, None])
    weights = {"patient": [0, 1, 2, 3], "time": [int(5 * MONTH)] * 4, "concept": ["weight"] * 4, "value": [7.2] * 4}
    tables = {"patients": patients, "observations": table_of("observations", **weights)}
    schema = FeatureSchema.model_validate([{"values": "weight_for_age", "window": "all"}])
    cases = np.arange(4), np.full(4, int(9 * MONTH)).astype("datetime64[us]")
    (scores,) = feature_matrix(schema, Records.of(Setting(growth_tables=(path,)), **tables), *cases)
    assert scores == pytest.approx([1, np.log(7.2 / 5) / 0.1, np.nan, np.nan], abs=1e-5, nan_ok=True)
    assert np.isnan(feature_matrix(schema, Records.of(**tables), *cases)).all()
    assert "growth_tables" in next(feature_notes(schema, Records.of(**tables)))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("Sex,Month,L,M,S\n1,0,1,4,0.1\n", "no column Agemos"),
        (HEADER, "no rows"),
        (HEADER + "1,0,1,0,0.1\n", "row 2"),
        (HEADER + "1,0,1,4,0.1\n1,0,1,5,0.1\n", "two different rows"),
    ],
)
def test_a_wrong_growth_table_is_named(tmp_path, text, problem):
    (path := tmp_path / "lms.csv").write_text(text)
    with pytest.raises(FedwardError, match=f"lms.csv: .*{problem}"):
        weight_for_age([path], *np.ones((3, 1)))


def test_attributes_that_cannot_be_read_are_missing_and_counted():
    values = ["7", "2,5", "1,234", "many", "YES", "perhaps"]
    names = ["household_size"] * 4 + ["toilet"] * 2
    records = Records.of(attributes=table_of("attributes", patient=range(6), time=[0] * 6, name=names, value=values))
    wanted = {"household_size": "number", "toilet": ["no", "yes"], "fridge": "number"}
    schema = FeatureSchema.model_validate([{"attributes": wanted}])
    size, toilet, _ = feature_matrix(schema, records, np.arange(6), np.ones(6, "datetime64[us]"))
    np.testing.assert_array_equal([*size[:4], *toilet[4:]], [7, 2.5, np.nan, np.nan, 1, np.nan])
    assert [note[:10] for note in feature_notes(schema, records)] == ["2 values o", "1 values o", "no patient"]
