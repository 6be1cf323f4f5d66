"""Guessing one attribute of a patient whose label and other features are known (Yeom et al., CSF 2018).

The attacker chooses between the true value and another patient's. What the population tells helps as much with
patients who were never trained on, so only the gain over those counts.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fedward_shared.arrays import Bins, Doubles, Floats
from fedward_shared.models.fitted import Fitted
from fedward_simulations.audit.climbing import clues, usual_shares
from fedward_simulations.audit.nodes import Fit
from fedward_simulations.audit.products import Products
from fedward_simulations.audit.results import Edge
from fedward_simulations.audit.truth import Group, View

_PATIENTS, _FEATURES = 200, 40  # Of each class on each side, and in all.
_FEWEST = 5


class Sides(NamedTuple):
    """For one class, each patient's success: those who were trained on, and those who were not."""

    members: Doubles
    others: Doubles


def edge(classes: list[Sides]) -> Edge | None:
    """Each class counts the same, since a rare class's patients are the most exposed."""
    if not (classes := [sides for sides in classes if min(map(len, sides)) >= _FEWEST]):
        return None
    members, chance = np.mean([[side.mean() for side in sides] for sides in classes], axis=0)
    reach = 1.96 * np.sqrt(sum(side.var(ddof=1) / len(side) for sides in classes for side in sides)) / len(classes)
    return Edge(members=members, chance=chance, interval=(members - chance - reach, members - chance + reach))


def likelihoods(fitted: Fitted, matrix: Floats, labels: Bins, rows: np.ndarray | None = None) -> Doubles:
    """Return the log of the risk that the model gives each row's own class."""
    risks = fitted.risks(matrix, np.arange(len(labels), dtype=np.uint32) if rows is None else rows).astype(np.float64)
    own = np.where(labels, risks[0], 1 - risks[0]) if len(risks) == 1 else risks[labels, np.arange(len(labels))]
    logs: Doubles = np.log(own.clip(1e-12))
    return logs


class Game:
    """One row each of some training and some test patients, and for each a foil: a row of anybody of their class."""

    def __init__(self, view: View) -> None:
        random, everyone, parts = np.random.default_rng(0), view.group(), []
        for group in view.group("train"), view.group("test"):
            group = group.take(random.permutation(len(group.rows)))
            group = group.take(random.permutation(group.stays()[0]))
            parts.append(group.take(_first_of_each(group.labels)))
        self.probes = Group(*map(np.concatenate, zip(*parts, strict=True)))
        self._is_member, foils = np.arange(len(self.probes.rows)) < len(parts[0].rows), self.probes.rows.copy()
        for code in np.unique(self.probes.labels):
            own = self.probes.labels == code
            foils[own] = random.choice(everyone.rows[everyone.labels == code], own.sum())
        self.true, self.false = view.matrix[:, self.probes.rows], view.matrix[:, foils]
        self._features = np.sort(random.permutation(len(view.matrix))[:_FEATURES])

    def play(self, plausible: Callable[[Floats], Doubles]) -> list[Sides]:
        """`plausible` scores the columns of a (features, probes) matrix."""
        leads, before = np.zeros(self.true.shape), plausible(self.true)
        for j in self._features:
            changed = self.true.copy()
            changed[j] = self.false[j]
            leads[j] = before - plausible(changed)
        return self.sides(leads)

    def sides(self, leads: Doubles) -> list[Sides]:
        """`leads` has shape (features, probes), and is above 0 where the true value was chosen. A tie counts half."""
        true, false = self.true[self._features], self.false[self._features]
        differ = (true != false) & ~(np.isnan(true) & np.isnan(false))
        wins = ((1 + np.sign(leads[self._features])) / 2 * differ).sum(axis=0) / differ.sum(axis=0).clip(1)
        classes = (differ.any(axis=0) & (self.probes.labels == code) for code in np.unique(self.probes.labels))
        return [Sides(wins[own & self._is_member], wins[own & ~self._is_member]) for own in classes]


def _first_of_each(labels: Bins) -> np.ndarray:
    return np.sort(np.concatenate([np.flatnonzero(labels == code)[:_PATIENTS] for code in range(256)]))


def from_model(view: View, fitted: Fitted) -> list[Sides]:
    game = Game(view)
    return game.play(lambda matrix: likelihoods(fitted, matrix, game.probes.labels))


def from_detector(view: View, detector: Fitted) -> list[Sides]:
    """The anomaly score is made of the counts in the isolation trees' nodes."""
    game = Game(view)
    return game.play(lambda matrix: -likelihoods(detector, matrix, np.ones(matrix.shape[1], np.uint8)))


def from_products(products: Products) -> list[Sides]:
    """A row that is in the cross-products lies nearer to their centre than it otherwise would."""
    values, vectors = np.linalg.eigh(products.sums)
    whitening, design = vectors / np.sqrt(np.abs(values).clip(1e-3)), products.design.take(products.columns)

    def plausible(matrix: Floats) -> Doubles:
        rows = design.apply(matrix, np.arange(matrix.shape[1], dtype=np.uint32), np.float64)
        distances: Doubles = np.square(rows @ whitening[:-1] + whitening[-1]).sum(axis=1)
        return -distances

    return Game(products.view).play(plausible)


def from_histograms(fit: Fit) -> list[Sides]:
    """Add up, over all trees, the class's rows at each value in the nodes that the other features lead to."""
    game = Game(fit.view)
    probes, leads = game.probes, np.zeros(game.true.shape)
    true, false = (fit.bins(np.arange(len(probes.rows), dtype=np.uint32), own) for own in (game.true, game.false))
    places = [np.flatnonzero(probes.labels == code) for code in range(len(fit.view.study.layout.class_names))]
    shares = [usual_shares(fit, code) for code in range(len(places))]
    for level, sorters in fit.levels([probes.take(own) for own in places]):
        for code, sorter in enumerate(sorters):
            for node, free, surplus in clues(level, level.nodes[sorter.patients(level.first) > 0], code, shares[code]):
                cells, each = (free[:, None], places[code][sorter.places(node)]), np.arange(len(free))[:, None]
                leads[cells] += surplus[each, true[cells]] - surplus[each, false[cells]]
    return game.sides(leads)
