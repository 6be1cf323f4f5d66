"""Small, untidy records: results late and out of order, corrections, ties, and times on every window's edge."""

import numpy as np
import pytest

from fedward_client.records.model import SCHEMAS, Records, table_of

HOUR = 3_600_000_000
PATIENTS = 3
HOURS = 60

RANGES = {
    **{"heart_rate": (35, 140), "respiratory_rate": (6, 30), "sbp": (80, 130), "dbp": (40, 80), "map": (60, 90)},
    **{"temperature": (34, 40), "spo2": (88, 100), "fio2": (21, 100), "pao2": (50, 200), "pf_ratio": (80, 450)},
    **{"gcs": (3, 15), "gcs_eye": (1, 4), "gcs_verbal": (1, 5), "gcs_motor": (1, 6), "ventilated": (0, 1)},
    **{"lactate": (0, 4), "wbc": (2, 15), "platelets": (10, 300), "bilirubin": (0, 8), "creatinine": (0, 3)},
    **{"urine_output": (0, 200), "dopamine": (0, 8), "sepsis_onset": (1, 1)},
}
CHOICES = {
    "stay": ["a", "b", "c", "d", None],
    "kind": ["hospital", "hospital", "icu", "emergency", "ward"],
    "ward": ["MICU", "sicu", "Attic", None],
    "urgent": [True, False, None],
    "concept": [*RANGES, "heart_rate", "heart_rate", "sbp", "dbp"],
    "drug": ["TZP", "MEM", "CRO"],
    "culture": ["1", "2", None],
    "specimen": ["blood", "urine"],
    "organism": ["Escherichia coli", "Staphylococcus epidermidis", None, "other", "unknown"],
    "gram": ["negative", None, None],
    "susceptible": [True, False, None],
    "name": ["household_size", "water"],
    "result": ["S", "I", "R"],
    "code": ["A419", "N390", "E119", "E8490", "0389"],
    "edition": ["icd-10", "icd-10-cm", "icd-9-cm"],
    "group": ["central_line", "abdominal_surgery", None],
    "text": ["Pneumonia, left base", "pnuemonia", "no pneumonia", "slept well"],
}
ROWS = {"stays": 5, "observations": 250}


def random_facts(seed):
    """Return each table as a list of rows, with times as numbers."""
    rng = np.random.default_rng(seed)

    def later(time, chance, hours):
        return time + int(rng.integers(0, hours)) * HOUR if rng.random() < chance else None

    def fact(table, patient):
        names = SCHEMAS[table].names
        row = {name: CHOICES[name][rng.integers(len(CHOICES[name]))] for name in names if name in CHOICES}
        time = int(rng.integers(0, HOURS // 6) * 6 if table == "cultures" else rng.integers(0, HOURS)) * HOUR
        time += int(rng.choice([0, 0, 0, 0, 1, HOUR // 3])) * (table != "cultures")
        row |= {"patient": patient, "time": time, "known": later(time, 0.4, 12) or time}
        if table == "prescriptions":
            row["known"] -= 2 * HOUR
        if "end" in names:
            row["end"] = later(time, 0.85, 30)
        if "replaced" in names:
            row["replaced"] = later(row["known"], 0.3, 20)
        if table == "attributes":
            row["value"] = str(rng.choice(["4", "7", "well", "Tap"]))
        if table == "observations":
            low, high = RANGES[row["concept"]]
            value = rng.integers(low, high + 1) + (rng.random() if row["concept"] == "heart_rate" else 0)
            row |= {"value": float(np.float32(value)), "replaced": later(row["known"], 0.15, 20)}
        return row

    facts = {
        table: [
            fact(table, patient) for patient in range(PATIENTS) for _ in range(rng.integers(ROWS.get(table, 6) * 2))
        ]
        for table in SCHEMAS
        if table != "patients"
    }
    for row in facts["diagnoses"]:  # No code is entered for a stay that nobody knows of.
        stays = [stay for stay in facts["stays"] if (stay["patient"], stay["stay"]) == (row["patient"], row["stay"])]
        row["known"] = max(one["known"] for one in [row, *stays])
    facts["patients"] = [
        {"id": str(patient), "sex": sex, "birth": years and -years * 8766 * HOUR, "death": later(HOUR, 0.5, HOURS)}
        for patient, (sex, years) in enumerate([("male", 70), ("female", 9), (None, None)])
    ]
    return facts


def as_records(facts):
    return Records.of(
        **{
            table: table_of(table, **{name: [row.get(name) for row in rows] for name in SCHEMAS[table].names})
            for table, rows in facts.items()
        }
    )


@pytest.fixture
def untidy():
    return random_facts


@pytest.fixture
def records_of():
    return as_records


@pytest.fixture
def every_kind():
    """Schema entries with every kind of feature, aggregate and window."""
    windows = ["90min", "6h", "24h", "30h..6h", "admission", "all..admission", "admission..3h", "all"]
    takes = "last hours_since first min max mean sum sd count any missing change last_change deviation slope intercept"
    counted = {"window": ["12h", "all", "admission", "2d..admission"], "take": ["count", "any", "hours_since"]}
    ranged = {"window": ["24h", "all"], "take": ["under", "within", "over"]}
    traits = "age sex setting urgent hours_in_hospital hours_in_icu hours_in_emergency hours_before_icu"
    traits += " onset days_since_admission"
    events = [{"cultures": "any", "grew": "pathogen"}, {"stays": "hospital"}, {"diagnoses": "any"}]
    return [
        {"values": ["heart_rate", "lactate"], "window": windows, "take": takes.split()},
        {"values": ["map", "gcs", "pf_ratio", "heart_rate/sbp", "wbc/lactate"], "window": "24h", "take": takes.split()},
        {"values": ["sbp", "gcs_eye"], "window": windows},
        {"values": "temperature", **ranged},
        {"values": "temperature", "range": [36, 39], **ranged},
        {"values": "lactate", "threshold": 2, "window": "all", "take": ["under", "over"]},
        {"values": "wbc", "window": "6h", "take": ["last", "max", "count"], "fill": "normal"},
        {"sequence": ["sbp", "spo2"], "step": "2h", "steps": 4, "carry": "5h", "fill": "normal"},
        {"sequence": "platelets", "step": "1d", "steps": 2, "take": "min"},
        {"sequence": "wbc", "events": events, "step": "3h", "steps": 6, "skip_empty": True},
        {"sequence": "wbc", "events": {"procedures": "any"}, "step": "10h", "steps": 2},
        {"attributes": {"household_size": "number", "water": ["tap", "well"]}},
        {"scores": ["qsofa", "sirs", "sofa", "news2", "shock_index"], "window": ["24h", "admission"]},
        {"patient": traits.split()},
        {"ward": ["SICU", "MICU"]},
        {"measurements": ["lactate", "wbc", "map"], **counted},
        {"diagnoses": ["any", "sepsis", "diabetes", "chapter_genitourinary"], **counted},
        {"codes": ["E", "n39.0"], **counted},
        {"codes": "E", "edition": "icd-9", **counted},
        {"procedures": ["any", "surgical", "central_line"], **counted},
        {"stays": ["hospital", "icu"], **counted, "take": ["count", "hours", "hours_since"]},
        {"cultures": ["any", "blood"], **counted},
        {"cultures": "blood", "grew": ["any", "none", "Escherichia", "contaminant", "gram_negative"], **counted},
        {"susceptibilities": ["any", "CRO"], "result": ["R", "S", "non_susceptible"], **counted},
        {"prescriptions": ["any", "TZP", "carbapenem"], "state": ["started", "running"], **counted},
        {"words": "pneumonia", "typos": 1, "negations": "no", **counted},
    ]
