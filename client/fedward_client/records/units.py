"""Units as people spell them."""

import re
import unicodedata

from fedward_client.tables.cells import MISSING
from fedward_shared.vocabulary.concepts import Concept

_REWRITES = [
    (r"[\s\[\]]|\.$", ""),
    (r"\u03bc|micro|mc(?=g|l|mol)", "u"),
    (r"^[x\u00d7*]?10(\*\*|[*^e])?(?=[369]/)", "10*"),
    (r"^(1000|k|thou|thous|tsd|mil)/", "10*3/"),
    (r"/(mm\^?3|cumm|cmm)$", "/ul"),
    (r"^(1|#|cells|beats|breaths|insp|\{.*\})/", "/"),
    (r"/minute$", "/min"),
    (r"/(hr|hour)$", "/h"),
    (r"^(iu|units?|ie|ui)/", "u/"),
    (r"m\^2", "m2"),
]
_SPELLINGS = {
    "/min": "bpm rpm irpm ipm permin perminute",
    "cel": "c °c oc degc celsius degreecelsius degreescelsius gradc",
    "degf": "f °f of fahrenheit degreefahrenheit degreesfahrenheit",
    "mmhg": "torr",
    "%": "percent pct %{vol} vol%",
    "1": "fraction ratio {ratio} {fraction} {score} score points point pts punkte ph units unit u",
    "s": "sec secs second seconds sek",
    "lb_av": "lb lbs pound pounds",
    "in_i": "in inch inches",
    "kg": "kgs kilogram kilograms",
    "g": "gm gram grams",
    "ml": "cc",
    "l/min": "lpm",
    "10*9/l": "gpt/l",
    "meq/l": "mval/l",
    "mg/dl": "mg% mg/100ml",
    "ml/min/{1.73_m2}": "ml/min/1.73m2 ml/min/1,73m2 ml/min/{1.73m2} ml/min/1.73",
}
_USUAL = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()}


def unit_key(text: str) -> str:
    """Return the form in which units are compared, or "" for none.

    >>> unit_key("x10^3/µL"), unit_key("K/uL"), unit_key("°F")
    ('10*3/ul', '10*3/ul', 'degf')
    """
    key = unicodedata.normalize("NFKC", text).casefold().strip()
    if key in MISSING or key == "none":
        return ""
    for pattern, replacement in _REWRITES:
        key = re.sub(pattern, replacement, key)
    return _USUAL.get(key, key)


def unit_of(concept: Concept, text: str) -> str | None:
    """Return which of a concept's units a text spells. A concept never has both G/L and g/L, so case can be ignored."""
    if text in concept.conversions:
        return text
    return next((unit for unit in concept.conversions if unit_key(unit) == unit_key(text)), None)
