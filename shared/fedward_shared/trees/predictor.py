"""Risks from trees. Training, evaluation and `predict` all come through here."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedward_shared.arrays import Bins, Floats, Ints, Rows
from fedward_shared.kernels import kernel
from fedward_shared.trees.binning import to_bins
from fedward_shared.trees.tree import FEATURE, HIGH, LOW, MISSING_RIGHT, NODE, Ensemble, Tree

_BLOCK = 16384


class Margins:
    """The margins of some rows under a model that may still grow. `values` has shape (outcomes, rows)."""

    def __init__(self, ensemble: Ensemble, matrix: Floats, rows: Rows) -> None:
        self.bins = to_bins(matrix, rows, ensemble)
        self.values = np.repeat(np.array(ensemble.base_margins, np.float32)[:, None], len(rows), axis=1)
        for trees in ensemble.rounds:
            self.add(trees)

    def add(self, trees: Sequence[Tree]) -> None:
        for tree, margins in zip(trees, self.values, strict=True):
            nodes = np.empty(_BLOCK, np.uint8 if len(tree.values) <= 256 else np.uint16)
            _add_tree(self.bins, tree.splits, tree.values, margins, nodes)

    def risks(self) -> Floats:
        """Return the logistic of a single margin, or the softmax of several."""
        if len(self.values) == 1:
            risks: Floats = np.minimum(self.values, 80)
            np.exp(risks, out=risks)
            risks /= risks + 1
        else:
            risks = np.exp(self.values - self.values.max(axis=0))
            risks /= sum(risks)  # NumPy's own sum would add in another order at a site with one row.
        return risks


@kernel
def goes_right(bin_: np.uint8, low: np.uint8, high: np.uint8, missing_right: bool) -> np.bool_:
    right: np.bool_ = ((bin_ >= low) & (bin_ <= high)) | ((bin_ == 0) & missing_right)
    return right


@kernel
def check_splits(splits: Ints, features: int) -> None:
    """Kernels do not check their indices, so each checks the splits that it is given first."""
    used = np.zeros(2 * len(splits) + 1, np.bool_)
    for s in range(len(splits)):
        node = splits[s, NODE]
        if not (0 <= node <= 2 * s and 0 <= splits[s, FEATURE] < features) or used[node]:
            raise ValueError("these splits are not a tree over the study's features")
        used[node] = True


@kernel
def _add_tree(bins: Bins, splits: Ints, values: Floats, margins: Floats, nodes: NDArray[Any]) -> None:
    # Every split looks at every row of a block. That is more work than walking down the tree, but it vectorises.
    check_splits(splits, len(bins))
    number = nodes.dtype.type
    for start in range(0, len(margins), _BLOCK):
        nodes[:] = 0
        for s in range(len(splits)):
            column = bins[splits[s, FEATURE], start : start + _BLOCK]
            low, high, missing_right = np.uint8(splits[s, LOW]), np.uint8(splits[s, HIGH]), splits[s, MISSING_RIGHT] > 0
            parent, left, right = number(splits[s, NODE]), number(2 * s + 1), number(2 * s + 2)
            for i in range(len(column)):
                child = right if goes_right(column[i], low, high, missing_right) else left
                nodes[i] = child if nodes[i] == parent else nodes[i]
        block = margins[start : start + _BLOCK]
        for i in range(len(block)):
            block[i] += values[nodes[i]]
