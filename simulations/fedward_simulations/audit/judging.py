"""When a guess counts as a patient's row, and how many would by luck."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from fedward_shared.arrays import Bools, Ints, Rows

Route = Literal["one exchange", "differences", "averages"]
RIGHT = 0.8
ENOUGH = 500  # An attack that has matched so many patients has made its point, and stops.
_LEAD = 3


def telling_needed(features: int) -> int:
    return min(max(features // 2, 3), 8)


class Match(NamedTuple):
    """A guess beside candidates, in shape (candidates, values).

    A candidate's value is `telling` if it is measured and not the usual one, so that imputation does not get it right.
    """

    right: Bools
    wrong: Bools
    telling: Bools

    def passes(self, needed: int) -> Bools:
        """Usual values count only when they are wrong."""
        hits = (self.right & self.telling).sum(axis=1)
        passed: Bools = (hits >= needed) & (hits >= RIGHT * (hits + self.wrong.sum(axis=1)))
        return passed

    @property
    def scores(self) -> Ints:
        scores: Ints = (self.right & self.telling).sum(axis=1) - self.wrong.sum(axis=1)
        return scores


@dataclass
class Score:
    """One attack's record. `lucky` are patients who were matched from sums that they are not in, with their weights."""

    guesses: int = 0
    matched: set[int] = field(default_factory=set)
    lucky: dict[int, float] = field(default_factory=dict)

    @property
    def luck(self) -> int:
        return math.ceil(sum(self.lucky.values()))

    @property
    def rebuilt(self) -> set[int]:
        return set(sorted(self.matched)[self.luck :])

    @property
    def is_done(self) -> bool:
        return len(self.matched) >= ENOUGH + self.luck

    def claim(self, patient: int, score: int, everyone: Callable[[], tuple[Match, Rows]], weight: float = 0) -> None:
        """Count a patient who passes, if nobody else comes close. One with a `weight` is not in the sums."""
        if patient in (self.lucky if weight else self.matched):
            return
        match, patients = everyone()
        if score - match.scores[patients != patient].max(initial=-_LEAD) >= max(_LEAD, score / 2):
            if weight:
                self.lucky[patient] = weight
            else:
                self.matched.add(patient)


class Scores(defaultdict[tuple[str, str, Route], Score]):
    """By the model, what was attacked, and the route."""

    def __init__(self) -> None:
        super().__init__(Score)
