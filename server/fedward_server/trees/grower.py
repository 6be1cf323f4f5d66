"""Grows one tree, an exchange a level and one for the leaves."""

from dataclasses import dataclass

import numpy as np

from fedward_server.steps import Step, ask
from fedward_server.trees.splitting import Columns, Frontier, best_splits
from fedward_shared.arrays import Bools, Doubles, Ints
from fedward_shared.trees.queries import GrowLevel, Units
from fedward_shared.trees.tree import NODE, Tree
from fedward_shared.trees.xgboost_format import NodeStatistics

# A patient count has noise of one patient. With this margin, a node one short passes 3 times in 10 million.
_PATIENT_MARGIN = 4
_ROOM = 1.3


@dataclass(frozen=True)
class Grower:
    model: str
    units: Units
    noisy: bool
    depth: int
    learning_rate: float
    l2: float
    min_child_weight: float
    min_patients: int

    def grow(self, outcome: int, columns: Columns) -> Step[tuple[Tree, NodeStatistics]]:
        """Only the lighter child of a split is asked for its histogram; the other's is the parent's less that."""
        fewest = self.min_patients + _PATIENT_MARGIN * self.noisy
        variance = self.units.patient_rows**2 * self.noisy
        splits, root = np.empty((0, 5), np.int64), np.zeros(1, np.int64)
        patients, sums, histograms = yield from self._ask(outcome, columns, splits, root, root)
        frontier = Frontier(root, sums, histograms, np.full(1, variance), self._least_hessians(sums, patients, fewest))
        node_sums, gains, stands = [sums], [np.empty(0)], [np.empty(0, np.bool_)]
        for level in range(1, self.depth + 1):
            best, gain, right_lighter = best_splits(frontier, columns, self.l2, self.units.largest_hessian)
            parents = np.flatnonzero(gain)
            if not len(parents):
                break
            children = 2 * len(splits) + 1 + np.arange(2 * len(parents))
            lighter = 2 * np.arange(len(parents)) + right_lighter[parents]
            splits = np.concatenate([splits, best[parents]])
            wanted = children[lighter] if level < self.depth else root[:0]
            patients, sums, asked = yield from self._ask(outcome, columns, splits, children, wanted)
            node_sums.append(sums)
            gains.append(gain[parents])
            stands.append(np.minimum(patients[::2], patients[1::2]) >= fewest)
            if level < self.depth:
                histograms, variances = np.empty((len(children), *asked.shape[1:])), np.full(len(children), variance)
                histograms[lighter], histograms[lighter ^ 1] = asked, frontier.histograms[parents] - asked
                variances[lighter ^ 1] += frontier.variances[parents]
                least = np.where(stands[-1].repeat(2), self._least_hessians(sums, patients, fewest), np.inf)
                frontier = Frontier(children, sums, histograms, variances, least)
        return self._finish(splits, np.concatenate(stands), np.concatenate(node_sums), np.concatenate(gains))

    def _ask(
        self, outcome: int, columns: Columns, splits: Ints, nodes: Ints, histograms: Ints
    ) -> Step[tuple[Doubles, Doubles, Doubles]]:
        cells = int(columns.offsets[-1])
        query = GrowLevel(
            model=self.model,
            outcome=outcome,
            units=self.units,
            features=columns.features,
            cells=cells,
            splits=splits,
            nodes=nodes,
            histograms=histograms,
        )
        total = (yield from ask(query)) / self.units.scale
        sums = total[len(nodes) :].reshape(2, -1)
        by_cell = sums[:, len(nodes) :].reshape(2, len(histograms), cells).swapaxes(0, 1)
        return total[: len(nodes)], sums[:, : len(nodes)].T.copy(), by_cell.copy()

    def _least_hessians(self, sums: Doubles, patients: Doubles, fewest: int) -> Doubles:
        """Patients do not add across bins, so a child's are foreseen from its share of the Hessian, with room."""
        return np.maximum(_ROOM * (fewest - 1) * sums[:, 1] / np.maximum(patients, 1), self.min_child_weight)

    def _finish(self, splits: Ints, stands: Bools, sums: Doubles, gains: Doubles) -> tuple[Tree, NodeStatistics]:
        """Drop the splits that left too few patients in a child, and number the remaining nodes again."""
        kept = np.concatenate([[True], stands.repeat(2)])
        splits, sums = splits[stands], sums[kept]
        splits[:, NODE] = (np.cumsum(kept) - 1)[splits[:, NODE]]
        # Under noise, a Hessian that is smaller than the noise would turn a noisy gradient into a wild value.
        hessians = np.maximum(sums[:, 1], self.units.patient_rows if self.noisy else 1e-6)
        values = -self.learning_rate * sums[:, 0] / (hessians + self.l2)
        for s, node in reversed(list(enumerate(splits[:, NODE].tolist()))):
            hessians[node] = hessians[2 * s + 1] + hessians[2 * s + 2]  # TreeSHAP needs them to add up.
        node_gains = np.zeros(len(sums))
        node_gains[splits[:, NODE]] = gains[stands]
        statistics = NodeStatistics(hessians=hessians.astype(np.float32), gains=node_gains.astype(np.float32))
        return Tree(splits=splits, values=values.astype(np.float32)), statistics
