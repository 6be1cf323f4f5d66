"""What a single column of the matrix holds. The schema's entries expand to these, and sites compute them."""

from dataclasses import dataclass
from typing import Literal, get_args

from fedward_shared.features.windows import Window

# Concepts that carry the label or say which hours are scored.
LABELS = ("sepsis_onset", "scored_hour")

Level = Literal["last", "first", "min", "max", "mean"]
RangeCount = Literal["under", "within", "over"]
Trend = Literal["change", "last_change", "deviation", "slope", "intercept"]
Take = Literal[Level, Trend, RangeCount, "sum", "sd", "count", "any", "missing", "hours_since"]
ScoreName = Literal[
    "qsofa",
    "sirs",
    "sofa",
    "news2",
    "shock_index",
    "sofa_respiration",
    "sofa_coagulation",
    "sofa_liver",
    "sofa_circulation",
    "sofa_brain",
    "sofa_kidney",
]
TraitName = Literal[
    "age",
    "sex",
    "setting",
    "urgent",
    "onset",
    "days_since_admission",
    "hours_in_hospital",
    "hours_in_icu",
    "hours_in_emergency",
    "hours_before_icu",
]

LEVELS: tuple[Level, ...] = get_args(Level)
RANGE_COUNTS: tuple[RangeCount, ...] = get_args(RangeCount)
SCORES: tuple[ScoreName, ...] = get_args(ScoreName)
CATEGORIES = {"sex": ("female", "male"), "setting": ("emergency", "ward", "icu"), "onset": ("community", "hospital")}


@dataclass(frozen=True)
class Events:
    """The facts of one `kind` that match any of `keys`. What `option` means depends on the kind."""

    kind: str
    keys: tuple[str, ...]
    option: str = ""
    typos: int = 0
    short_letters: int = 0
    negations: tuple[str, ...] = ()


Source = str | Events  # The text is a concept, or a ratio of two as in `heart_rate/sbp`.
Bounds = tuple[float, float] | float | Literal["normal"] | None  # A range, a threshold, or the concept's normal range.


@dataclass(frozen=True)
class Aggregate:
    """One number from a window's facts. An empty window takes the last value in `carry`, and then the normal one."""

    source: Source
    take: Take
    window: Window
    bounds: Bounds = None
    carry: Window | None = None
    fill: bool = False


@dataclass(frozen=True)
class Score:
    name: ScoreName
    window: Window


@dataclass(frozen=True)
class Trait:
    """Something about the patient or the current stay."""

    name: TraitName | Literal["ward"]
    categories: tuple[str, ...] = ()


@dataclass(frozen=True)
class Attribute:
    """A number, or one of `categories`."""

    name: str
    categories: tuple[str, ...] = ()


@dataclass(frozen=True)
class DaysBack:
    """How long before the prediction time a window starts. It is missing where the window has no length."""

    window: Window


Column = Aggregate | Score | Trait | Attribute | DaysBack
