"""Three invented hospitals, each with a small table of blood cultures."""

import numpy as np
import pandas as pd

from fedward_shared.study import Study

# Patients, mean age, and the share of lactates that go unmeasured.
_HOSPITALS = {"city": (2500, 58, 0.2), "coast": (1200, 72, 0.5), "valley": (400, 65, 1.0)}
_WARDS = {"emergency": 0.0, "medical": 0.2, "surgical": -0.3, "intensive": 0.7}


def demo_study() -> Study:
    features: dict[str, object] = dict.fromkeys(["age", "temperature", "heart_rate", "crp", "white_cells"], "number")
    features |= {"lactate": "number", "ph": "number", "ward": list(_WARDS), "central_line": ["no", "yes"]}
    table = {
        "patient": "patient",
        "label": "blood_culture",
        "positive": "positive",
        "negative": "negative",
        "features": features,
    }
    return Study.parse({"name": "Demo: bloodstream infection at invented hospitals", "table": table}, "the demo")


def demo_sites(seed: int = 0) -> dict[str, pd.DataFrame]:
    random = np.random.default_rng(seed)
    return {name: _hospital(random, name, *dials) for name, dials in _HOSPITALS.items()}


def _hospital(random: np.random.Generator, name: str, patients: int, age: float, unmeasured: float) -> pd.DataFrame:
    """A hidden severity drives both the measurements and the culture, so the label can be learned only in part."""
    patient = np.repeat(np.arange(patients), random.choice([1, 2, 3], patients, p=[0.8, 0.15, 0.05]))
    rows = len(patient)
    ages = random.normal(age, 15, patients).clip(18, 99)[patient]
    ward = random.integers(len(_WARDS), size=rows)
    line = random.random(rows) < 0.15 + 0.5 * (ward == 3)
    severity = random.normal(size=rows) + 0.5 * random.normal(size=patients)[patient]
    log_odds = -2.6 + 1.2 * severity + 0.02 * (ages - 65) + 0.7 * line + np.array(list(_WARDS.values()))[ward]
    # Severe infection sends temperature and white cells down in some patients, and up in the rest.
    response = np.maximum(severity, 0) * np.where(random.random(rows) < ages / 250, -1, 1)
    lactate = np.exp(random.normal(0.4 + 0.3 * severity, 0.4))
    return pd.DataFrame(
        {
            "patient": [f"{name}-{number:05}" for number in patient],
            "age": ages.round(),
            "temperature": random.normal(37.4 + 0.9 * response, 0.6).round(1),
            "heart_rate": random.normal(92 + 7 * severity, 15).round(),
            "crp": np.exp(random.normal(4 + 0.5 * severity, 0.9)).round(),
            "white_cells": np.exp(random.normal(2.2 + 0.4 * response, 0.35)).round(1),
            "lactate": np.where(random.random(rows) < unmeasured, np.nan, lactate.round(1)),
            "ph": random.normal(7.42 - 0.015 * lactate, 0.04).round(2),
            "ward": np.array(list(_WARDS))[ward],
            "central_line": np.where(line, "yes", "no"),
            "blood_culture": np.where(random.logistic(size=rows) < log_odds, "positive", "negative"),
        }
    )
