"""When a guess counts as a patient's row, and how many would by luck."""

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

    def likeness(self, needed: int, doubt: int = 0) -> Doubles:
        """The telling values that are right, as a share of those and all wrong ones. 0 with too few.

        With the `doubt` of one more wrong value, this is a match's strength, which grows with the values that it has.
        """
        hits = (self.right & self.telling).sum(axis=1)
        return np.where(hits >= needed, hits / (hits + doubt + self.wrong.sum(axis=1)).clip(1), 0)

    @property
    def scores(self) -> Ints:
        scores: Ints = (self.right & self.telling).sum(axis=1) - self.wrong.sum(axis=1)
        return scores


Everyone = Callable[[int], tuple[Match, Rows]]  # A candidate's guess beside all patients, and who those are.


class Strangers(NamedTuple):
    """Candidates who are not in the sums, each of whom stands for `weight` who are. A cohort's numbers are a run."""

    weight: float = 1
    cohort_size: int = 2**32


@dataclass
class Score:
    """One attack's record. `matched` has the strength of each patient's best match, and `lucky` by cohort."""

    guesses: int = 0
    closest: float = 0
    matched: dict[int, float] = field(default_factory=dict)
    lucky: dict[tuple[Strangers, int], dict[int, float]] = field(default_factory=dict)

    @property
    def rebuilt(self) -> set[int]:
        """The greatest excess, from any strength up, over the matches of the luckiest cohort of strangers.

        So weak matches by luck do not cancel a strong one, nor one strong match by luck many.
        """
        patients = sorted(self.matched, key=self.matched.__getitem__, reverse=True)
        strengths, luck = np.array([self.matched[patient] for patient in patients]), np.zeros(len(patients))
        for (strangers, _), own in self.lucky.items():
            as_strong = len(own) - np.searchsorted(sorted(own.values()), strengths)
            luck = np.maximum(luck, np.ceil(strangers.weight * as_strong))
        return set(patients[: int((np.arange(len(patients)) + 1 - luck).max(initial=0))])

    @property
    def is_done(self) -> bool:
        return len(self.matched) >= ENOUGH and len(self.rebuilt) >= ENOUGH

    def enter(
        self, match: Match, patients: Rows, needed: int, everyone: Everyone, strangers: Strangers | None = None
    ) -> None:
        """Count each candidate whom the guess is like, if it fits nobody else."""
        likeness = match.likeness(needed)
        self.closest = self.closest if strangers else max(self.closest, likeness.max(initial=0))
        for place in np.flatnonzero(likeness >= RIGHT).tolist():
            patient, own, found = int(patients[place]), Match(*(values[[place]] for values in match)), self.matched
            if strangers:
                found = self.lucky.setdefault((strangers, patient // strangers.cohort_size), {})
            if (strength := own.likeness(needed, doubt=1)[0]) > found.get(patient, 0):
                (others, who), score = everyone(place), own.scores[0]
                if score - others.scores[who != patient].max(initial=-_LEAD) >= max(_LEAD, score / 2):
                    found[patient] = strength


class Scores(defaultdict[tuple[str, str, Route], Score]):
    """By the model, what was attacked, and the route."""

    def __init__(self) -> None:
        super().__init__(Score)
