"""When a guess counts as a patient's row, and how many would by luck."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from fedward_shared.arrays import Bools, Doubles, Ints, Rows

Route = Literal["one exchange", "differences", "averages"]
RIGHT = 0.8  # The likeness of a row that is rebuilt.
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

    def likeness(self, needed: int) -> Doubles:
        """The telling values that are right, as a share of those and all wrong ones. 0 with too few."""
        hits = (self.right & self.telling).sum(axis=1)
        return np.where(hits >= needed, hits / (hits + self.wrong.sum(axis=1)).clip(1), 0)

    @property
    def scores(self) -> Ints:
        scores: Ints = (self.right & self.telling).sum(axis=1) - self.wrong.sum(axis=1)
        return scores


Everyone = Callable[[int], tuple[Match, Rows]]  # A candidate's guess beside all patients, and who those are.


@dataclass
class Score:
    """One attack's record. `matched` has each patient's likeness, and `bar` the best that a made-up patient reached.

    `lucky` are patients who were matched from sums that they are not in, with their weights.
    """

    guesses: int = 0
    closest: float = 0
    bar: float = 0
    matched: dict[int, float] = field(default_factory=dict)
    lucky: dict[int, float] = field(default_factory=dict)

    @property
    def luck(self) -> int:
        return max(math.ceil(sum(self.lucky.values())), sum(own <= self.bar for own in self.matched.values()))

    @property
    def rebuilt(self) -> set[int]:
        return set(sorted(self.matched, key=self.matched.__getitem__)[self.luck :])

    @property
    def is_done(self) -> bool:
        return len(self.matched) >= ENOUGH + self.luck

    def enter(self, match: Match, patients: Rows, needed: int, everyone: Everyone, weight: float = 0) -> None:
        """Count each candidate whom the guess is like, if it fits nobody else. With a `weight`, they are outsiders."""
        likeness = match.likeness(needed)
        self.closest = self.closest if weight else max(self.closest, likeness.max(initial=0))
        for place in np.flatnonzero(likeness >= RIGHT).tolist():
            patient = int(patients[place])
            if patient in self.lucky if weight else self.matched.get(patient, 0) >= likeness[place]:
                continue
            (others, who), score = everyone(place), match.scores[place]
            if score - others.scores[who != patient].max(initial=-_LEAD) < max(_LEAD, score / 2):
                continue
            if weight:
                self.lucky[patient] = weight
            else:
                self.matched[patient] = likeness[place]


class Scores(defaultdict[tuple[str, str, Route], Score]):
    """By the model, what was attacked, and the route."""

    def __init__(self) -> None:
        super().__init__(Score)
