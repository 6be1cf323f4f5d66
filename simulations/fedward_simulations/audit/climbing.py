"""Rebuilding rows from all of a model's trees together, in all its folds, with no help.

One small node's histograms are mostly noise. But a patient's row leads, in every tree, to a node that has one row more
than usual at each of their values. So a guess is sent down all trees, each value is replaced by the one that those
nodes favour, and this is repeated.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fedward_shared.arrays import Bins, Bools, Doubles, Ints
from fedward_simulations.audit.nodes import Fit, Level

_SMALL = 100  # A node with more rows of the class than so many times its noise tells only of the population.
_MOST_CELLS = 2**28  # Of all nodes together. Further folds are left out.
_WAVES, _CLIMBERS, _STEPS, _MEMORY = 6, 24, 25, 0.7


class Clue(NamedTuple):
    """For the features that a node's path leaves free: by how much each bin has more of a class than is usual."""

    node: int
    features: Ints
    surplus: Doubles


def usual_shares(fit: Fit, code: int) -> Doubles:
    """Return the class's share in each bin, of shape (features, bins), from the roots."""
    rows = np.zeros(fit.real.shape)
    for level, _ in fit.levels([]):
        for node in range(level.trees) if not level.first and code in level.classes else ():
            if found := level.histogram(node, code):
                rows[found.features] += found.rows
    rows = (rows.clip(0) + 0.1) * fit.possible(0)
    shares: Doubles = rows / rows.sum(axis=1, keepdims=True)
    return shares


def clues(level: Level, nodes: Ints, code: int, shares: Doubles) -> Iterator[Clue]:
    """A clue weighs less the more noise its node has, and the more other patients."""
    width = shares.shape[1]
    for node in nodes.tolist() if code in level.classes else ():
        if not (found := level.histogram(node, code)):
            continue
        if (rows := max(found.rows.sum() / len(found.features), 1)) <= _SMALL * max(found.variance, 1) ** 0.5:
            out = level.ruled_out(node)
            free = [not out >> j * width & (1 << width) - 1 for j in found.features.tolist()]
            surplus = found.rows[free] - rows * shares[found.features[free]]
            yield Clue(node, found.features[free], surplus / (found.variance + rows**2 / 16))


def climb(fits: list[Fit], code: int) -> Ints:
    """Return guesses of shape (guesses, features), in the first fit's bins."""
    shares, possible, random = usual_shares(fits[0], code), fits[0].possible(0), np.random.default_rng(0)
    surpluses, open_to = _gather(fits, code)
    weights, guesses = np.ones(surpluses.shape[0], np.float32), []
    for _ in range(_WAVES):
        bins, favour = np.array([random.choice(len(own), _CLIMBERS, p=own) for own in shares]).T, 0.0
        for _ in range(_STEPS):
            reached = np.bitwise_and.reduce(open_to[np.arange(len(shares)), bins], axis=1)
            inside = sparse.csr_array(np.unpackbits(reached, axis=1).view(np.bool_)).astype(np.float32)
            inside.data = weights[inside.indices]
            favour = _MEMORY * favour + (inside @ surpluses).toarray().reshape(_CLIMBERS, *shares.shape)
            bins = np.where(possible, favour, -np.inf).argmax(axis=2)
        guesses.append(bins)
        # Most climbers end at the same few patients. Their nodes count for less in the next wave.
        weights *= (1 - np.bincount(inside.indices, minlength=len(weights)) / _CLIMBERS) ** 2
    return np.unique(np.concatenate(guesses), axis=0)


def _gather(fits: list[Fit], code: int) -> tuple[sparse.csr_array, Bins]:
    """Return each node's surplus in each cell, and for each cell a bit for each node that a row in it can reach."""
    (features, width), middles = fits[0].real.shape, fits[0].middles()
    surpluses, open_to, nodes = [], [], 0
    for fit in fits:
        own, shares = fit.bins(np.arange(width, dtype=np.uint32), middles), usual_shares(fit, code)
        same_bin = np.arange(features)[:, None] * fit.real.shape[1] + own
        cells, values, regions = [np.empty(0, np.int64)], [np.empty(0)], list[Bools]()
        for level, _ in fit.levels([]):
            for node, free, surplus in clues(level, level.nodes, code, shares):
                cells.append((free[:, None] * width + np.arange(width)).ravel())
                values.append(surplus[np.arange(len(free))[:, None], own[free]].ravel())
                regions.append(fit.possible(level.ruled_out(node)).take(same_bin))
        open_to.append(np.packbits(np.array(regions, np.bool_).reshape(-1, features, width), axis=0))
        ends = np.pad(np.cumsum(list(map(len, cells))), (0, -len(regions) % 8), "edge")
        entries = np.concatenate(values, dtype=np.float32), np.concatenate(cells, dtype=np.int32), ends
        surpluses.append(sparse.csr_array(entries, shape=(len(ends) - 1, features * width)))
        if (nodes := nodes + len(regions)) * features * width > _MOST_CELLS:
            break
    return sparse.vstack(surpluses, "csr"), np.concatenate(open_to).transpose(1, 2, 0).copy()
