"""How many patients and rows there are, roughly. The clipping bounds follow from these counts."""

from dataclasses import dataclass

import numpy as np

from fedward_server.differential.purse import Purse
from fedward_server.results import SplitCounts
from fedward_server.steps import Step
from fedward_shared.arrays import Bools, Doubles
from fedward_shared.differential.queries import STAY_BOUNDS, STAY_WEIGHT, PrivateStays
from fedward_shared.study import Study

_MIDDLES = (np.concatenate([[0], STAY_BOUNDS[:-1]]) + 1 + STAY_BOUNDS) / 2


@dataclass(frozen=True)
class Stays:
    """`counts` is (classes, groups): patients by their number of rows of the class. `noise` is a count's."""

    patients: float
    counts: Doubles
    noise: float

    @property
    def class_rows(self) -> Doubles:
        rows: Doubles = self.counts @ _MIDDLES
        return rows

    @property
    def shares(self) -> Doubles:
        shares: Doubles = self.class_rows / self.class_rows.sum()
        return shares

    @property
    def _rarer(self) -> Bools:
        rarer: Bools = np.arange(len(self.counts)) != np.argmax(self.class_rows)
        return rarer

    @property
    def events(self) -> float:
        """The patients outside the commonest class."""
        return float(self.counts[self._rarer].sum())

    @property
    def event_rows(self) -> float:
        """How many such rows the usual one of them has."""
        return self.longest(self._rarer, 0.5)

    def longest(self, classes: Bools, quantile: float) -> float:
        """Return the number of rows of these classes that this share of their patients stay within."""
        below = self.counts[classes].sum(axis=0).cumsum()
        return float(STAY_BOUNDS[np.searchsorted(below, quantile * below[-1])])

    def as_counts(self, study: Study) -> SplitCounts:
        rows = dict(zip(study.layout.class_names, map(round, self.class_rows.tolist()), strict=True))
        return SplitCounts(patients=round(self.patients), rows=sum(rows.values()), class_rows=rows)


def count_stays(study: Study, purse: Purse) -> Step[Stays]:
    classes = len(study.layout.class_names)
    totals, noise = (yield from purse.spend(PrivateStays, classes=classes)).times(1 / STAY_WEIGHT)
    counts = totals[1:].reshape(classes, -1)
    # Noise in a group of very long stays would count for thousands of rows.
    kept = np.where(counts > 4 * noise, counts, 0)
    kept[:, 0] = np.where(kept.any(axis=1), kept[:, 0], np.maximum(counts[:, 0], 1))
    return Stays(max(totals[0], 1), kept, noise)
