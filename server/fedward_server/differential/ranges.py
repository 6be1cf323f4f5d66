"""Where each feature's values lie, from a few rounds of noised counts that close in on them."""

import math
from typing import NamedTuple

import numpy as np

from fedward_server.differential.purse import Purse
from fedward_server.steps import Step
from fedward_shared.arrays import Doubles, Floats
from fedward_shared.differential.queries import PrivateCells
from fedward_shared.errors import FedwardError
from fedward_shared.study import Study
from fedward_shared.table import Feature

_ROUNDS, _CELLS = 3, 16
_POWERS = 4.0 ** np.arange(-6, 16)
_ANY_NUMBER = np.concatenate([-_POWERS[::-1], [0], _POWERS])


class Range(NamedTuple):
    """Cell `i` holds `counts[i]` patients, from `bounds[i]` up to `bounds[i + 1]`. What noise explains counts as 0."""

    bounds: Floats
    counts: Doubles
    missing: float

    @property
    def edges(self) -> Floats:
        """Where to part the filled cells."""
        return self.bounds[:-1][self.counts > 0][1:]

    def quantiles(self, shares: Doubles) -> Doubles:
        filled = np.flatnonzero(self.counts)
        ends = np.cumsum(self.counts[filled]) / self.counts.sum()
        places = np.column_stack([np.concatenate([[0], ends[:-1]]), ends]).ravel()
        return np.interp(shares, places, np.column_stack([self.bounds[filled], self.bounds[filled + 1]]).ravel())


def find_ranges(study: Study, purse: Purse) -> Step[list[Range]]:
    """A feature that the study leaves out, or that too few patients have, ends with no filled cell."""
    features = study.layout.features
    ranges = [Range(_first_bounds(feature), np.zeros(0), 0) for feature in features.values()]
    numbers = [j for j, feature in enumerate(features.values()) if not feature.categories]
    wanted = {j: ranges[j].bounds for j, name in enumerate(features) if name not in study.preparation.leave_out}
    for _ in range(_ROUNDS):
        if not wanted:
            break
        asked = yield from purse.part(1 / _ROUNDS).spend(PrivateCells, bounds={j: b[:-1] for j, b in wanted.items()})
        totals, noise = asked.times(math.sqrt(len(wanted)))
        parts = np.split(totals, np.cumsum([len(bounds) for bounds in wanted.values()])[:-1])
        for (j, bounds), counts in zip(wanted.items(), parts, strict=True):
            counts = np.where(counts > noise * math.sqrt(2 * math.log(2 * len(counts))), counts, 0)
            if counts[1:].any():
                ranges[j] = Range(bounds, counts[1:], counts[0])
        wanted = {j: _closer(ranges[j], noise) for j in numbers if ranges[j].counts.any()}
    if not any(len(found.edges) for found in ranges):
        raise FedwardError(f"At {study.privacy}, the noise hides every feature. Add patients, or raise epsilon.")
    return ranges


def _first_bounds(feature: Feature) -> Floats:
    if feature.categories:
        return np.arange(len(feature.categories) + 1, dtype=np.float32)
    return np.unique((np.linspace(*feature.limits, _CELLS + 1) if feature.limits else _ANY_NUMBER).astype(np.float32))


def _closer(found: Range, noise: float) -> Floats:
    """Return bounds with equal shares of the patients between them, few enough that each stands out of the noise."""
    cells = int(np.clip(found.counts.sum() / (5 * noise), 2, _CELLS))
    bounds = np.unique(found.quantiles(np.linspace(0, 1, cells + 1)).astype(np.float32))
    return bounds if len(bounds) > 1 else found.bounds
