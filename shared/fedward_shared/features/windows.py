"""Stretches of time before the prediction time, as people write them: `24h`, `48h..24h`, `1y..admission`, `all`."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator

from fedward_shared.table import Text

if TYPE_CHECKING:
    from fedward_shared.features.columns import Source

HOUR = 3_600_000_000  # Times are microseconds.
YEAR = 8766 * HOUR
UNITS = {"min": HOUR // 60, "h": HOUR, "d": 24 * HOUR, "y": YEAR}
ALL = 10_000 * YEAR  # Further back than any record, yet far from overflow.


@dataclass(frozen=True)
class Eventful:
    """The start of the `back`-th step before the prediction time, counting only steps with a fact of `sources`."""

    sources: tuple["Source", ...]
    step: int
    back: int


# So long before the prediction time, or the start of the current stay, or of a step.
Edge = int | Literal["admission"] | Eventful


def split_duration(text: str) -> tuple[int, str]:
    if not (match := re.fullmatch(r"([0-9]{1,9})\s*(min|h|d|y)", text.strip())):
        raise ValueError(f"'{text}' is not a length of time. Write a whole number and min, h, d or y, as in 24h")
    return int(match[1]), match[2]


def duration(text: str) -> int:
    number, unit = split_duration(text)
    return min(number * UNITS[unit], ALL)


def _edge(text: str) -> Edge:
    return "admission" if text == "admission" else ALL if text == "all" else duration(text)


class Window(NamedTuple):
    """What happened at or after `start`, and before `end`."""

    start: Edge
    end: Edge = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        start, dots, end = text.partition("..")
        window = cls(_edge(start), _edge(end) if dots else 0)
        if window.start in (0, window.end) or (
            isinstance(window.start, int) and isinstance(window.end, int) and window.start < window.end
        ):
            raise ValueError(f"the window '{text}' is empty. Write its earlier edge first, as in 48h..24h")
        return window


def _checked_window(text: str) -> str:
    Window.parse(text := text.replace(" ", ""))
    return text


def _checked_duration(text: str) -> str:
    if not duration(text):
        raise ValueError("give a length of time above 0")
    return text.replace(" ", "")


WindowText = Annotated[Text, AfterValidator(_checked_window)]
DurationText = Annotated[Text, AfterValidator(_checked_duration)]
