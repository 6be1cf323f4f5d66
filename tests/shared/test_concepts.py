import pytest

from fedward_client.records.units import unit_key, unit_of
from fedward_shared.errors import FedwardError
from fedward_shared.table import repeats
from fedward_shared.vocabulary.concepts import CONCEPTS, LOINC_UNITS, Concept

# Grams a mole. Urea nitrogen is two atoms of nitrogen, and phosphate is reported as phosphorus.
MOLAR_MASSES = {"glucose": 180.16, "calcium": 40.078, "magnesium": 24.305, "phosphate": 30.974, "urea_nitrogen": 28.014}
MOLAR_MASSES |= {"creatinine": 113.12, "bilirubin": 584.66, "lactate": 90.08}


def test_loinc_codes_have_their_check_digit_and_one_concept():
    codes = [code for concept in CONCEPTS.values() for code in concept.loinc]
    assert not repeats(codes) and set(LOINC_UNITS) <= set(codes)
    for code in codes:
        digits = [int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(code.replace("-", "")))]
        assert sum(digit // 10 + digit % 10 for digit in digits) % 10 == 0, code


@pytest.mark.parametrize("name", MOLAR_MASSES)
def test_molar_factors_follow_from_molar_masses(name):
    factors = {unit: factor for unit, (factor, _) in CONCEPTS[name].conversions.items()}
    millimole = factors.get("mmol/L") or factors["umol/L"] * 1000
    assert millimole / factors["mg/dL"] == pytest.approx(MOLAR_MASSES[name] / 10, rel=1e-3)


def test_normal_ranges_lie_within_limits_and_no_two_units_are_spelt_alike():
    for name, concept in CONCEPTS.items():
        assert all(concept.limits[0] <= end <= concept.limits[1] for end in concept.normal or ()), name
        assert not repeats(map(unit_key, concept.conversions)), name


@pytest.mark.parametrize(
    ("name", "spellings", "unit"),
    [
        ("wbc", ["x10^9/L", "10⁹/l", "10E9/L", "Gpt/l"], "10*9/L"),
        ("wbc", ["K/uL", "10³/µl", "x10^3/mm3", "Tsd/µl"], "10*3/uL"),
        ("wbc", ["/mm³", "cells/uL", "#/uL"], "/uL"),
        ("heart_rate", ["bpm", "1/min", "beats/minute", "{beats}/min"], "/min"),
        ("noradrenaline", ["mcg/kg/min", "µg/kg/min"], "ug/kg/min"),
        ("noradrenaline", ["mcg/min", "mL/h"], None),
        ("temperature", ["℃", "ºC", "deg C"], "Cel"),
        ("ph", ["units", "pH"], "[pH]"),
    ],
)
def test_spellings_of_units(name, spellings, unit):
    assert [unit_of(CONCEPTS[name], spelling) for spelling in spellings] == [unit] * len(spellings)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"limits": [5, 1]}, "lower end first"),
        ({"units": {"g": 0}}, "above 0"),
        ({"limits": [0, 100], "units": {"g": 10}, "told_by_value": ["g"]}, "two units"),
    ],
)
def test_a_studys_concept_is_checked(fields, words):
    with pytest.raises(FedwardError, match=words):
        Concept.parse(fields, "concepts.ferritin")
