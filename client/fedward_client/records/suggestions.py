"""Advice for whoever maps an export: which concept a local code may be, and which unit its values look like."""

import math
import re
from collections.abc import Mapping

from rapidfuzz import fuzz, process

from fedward_client.records.audit import CodeUse
from fedward_client.records.units import unit_key, unit_of
from fedward_shared.vocabulary.concepts import Concept
from fedward_shared.vocabulary.drugs import DRUGS, drug_code
from fedward_shared.vocabulary.spelling import words

MIN_VALUES = 10  # The median of fewer says little, and comes close to showing one patient's value.
_FILLER = frozenset(["serum", "plasma", "blood", "whole", "level", "value", "lab", "vital", "vs", "s", "p", "b", "in"])
# With one of these words, a familiar name is another measurement.
_ELSEWHERE = frozenset(["urine", "urin", "urina", "csf", "fluid", "pleural", "ascites", "ionized", "ionised", "free"])
_ELSEWHERE |= {"alarm", "ratio", "clearance", "set", "site", "goal", "venous", "venos", "stool", "dialysate"}
_ELSEWHERE |= {
    "a1c",
    "%",
    "glycated",
    "corpuscular",
    "mch",
    "mchc",
    "mpv",
    "troponin t",
    "fetal",
    "dose",
    "room",
    "ward",
}
_LIKELY, _MISSPELT = 80, 88  # Likeness, out of 100.
_ONLY_IN_THE_SICK = ("bilirubin_direct", "bilirubin_indirect")  # Asked for once the total is high.
_FAR = 1.75  # A cohort's median is seldom this many times beyond the normal range, even in intensive care.


def suggest_concept(code: str, label: str, unit: str, concepts: Mapping[str, Concept]) -> str | None:
    """Return the concept whose name or synonym is most like the code or its label, if it is close and fits the unit."""
    texts = [own for text in (label, code) if (own := _telling(text))]
    whole, scores = f"{label} {code}".lower(), {}
    said = {*words(whole), *re.findall(r"a1c|%|troponin t\b", whole)}
    for name, concept in concepts.items():
        known = [_telling(synonym) for synonym in (name, *concept.synonyms)]
        elsewhere = (said & _ELSEWHERE) - {word for synonym in known for word in synonym}
        elsewhere -= {concept.unit}
        if not elsewhere and (not unit_key(unit) or unit_of(concept, unit)):
            scores[name] = max((_likeness(text, synonym) for text in texts for synonym in known), default=0)
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best and scores[best] >= _LIKELY else None


def suggest_drug(text: str) -> str | None:
    """Return the antibacterial that some word of an unknown drug's name spells, or nearly does."""
    names = {code: drug.name.lower() for code, drug in DRUGS.items()}
    for word in words(text):
        if len(word) > 5:
            close = process.extractOne(word, names, scorer=fuzz.ratio, score_cutoff=_MISSPELT)
            if code := drug_code(word) or (close and close[2]):
                return str(code)
    return None


def _telling(text: str) -> list[str]:
    return [word for word in words(text) if word not in _FILLER]


def _likeness(text: list[str], synonym: list[str]) -> float:
    if "".join(text) == "".join(synonym):
        return 100
    # Short names, such as K and Na, must match whole.
    if len("".join(synonym)) < 3:
        return 0
    spelling = fuzz.token_sort_ratio(" ".join(text), " ".join(synonym)) if len("".join(synonym)) > 4 else 0
    return max(spelling, _LIKELY + 15 * len(synonym) / len(text) if set(synonym) <= set(text) else 0)


def likelier_units(use: CodeUse, concept: Concept) -> list[str]:
    """Return the units in which the median is plausible, if it is not in the one that it was read in."""
    if use.median is None or use.read_as is None or use.rows < MIN_VALUES or concept.told_by_value:
        return []
    if use.concept in _ONLY_IN_THE_SICK:
        concept = concept.model_copy(update={"normal": None})
    distances = {
        unit: _distance(use.median * factor + offset, concept) for unit, (factor, offset) in concept.conversions.items()
    }
    now = distances[use.read_as]
    return [unit for unit, distance in distances.items() if now >= _FAR and distance**3 <= min(now, _FAR**3)]


def _distance(value: float, concept: Concept) -> float:
    """Return how many times a value is beyond the normal range: 1 within it, and infinity outside the limits."""
    if not concept.limits[0] <= value <= concept.limits[1]:
        return math.inf
    # A range that starts at zero, as CRP's does, says nothing about how high the sick go.
    if not concept.normal or concept.normal[0] <= 0 or value <= 0:
        return 1
    return max(concept.normal[0] / value, value / concept.normal[1], 1)
