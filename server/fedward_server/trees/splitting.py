"""The best split of each node, from summed and perhaps noisy histograms."""

from typing import NamedTuple

import numpy as np

from fedward_shared.arrays import Bools, Doubles, Ints
from fedward_shared.kernels import kernel
from fedward_shared.table import MAX_BINS

_LEAST_GAIN = 1e-6  # As in XGBoost.


class Columns(NamedTuple):
    """The features that one tree may use. Feature `j` has the cells `offsets[j]:offsets[j + 1]`, missing first."""

    features: Ints
    offsets: Ints
    categorical: Bools


class Frontier(NamedTuple):
    """The nodes that may be split next, an entry each. `sums` is (nodes, 2) and `histograms` (nodes, 2, cells).

    Gradients come before Hessians. `variances` is that of the noise in one gradient cell.
    """

    nodes: Ints
    sums: Doubles
    histograms: Doubles
    variances: Doubles
    least_hessians: Doubles


@kernel
def best_splits(frontier: Frontier, columns: Columns, l2: float, hessian_noise: float) -> tuple[Ints, Doubles, Bools]:
    """Return each node's best split, its gain (0 if it has none), and whether its right child is the lighter.

    The gain is equation 7 of Chen and Guestrin, KDD 2016, less what noise alone would add to the luckiest split.
    `hessian_noise` is a Hessian cell's deviation over a gradient cell's.
    """
    count = len(frontier.nodes)
    splits, gains, right_lighter = np.zeros((count, 5), np.int64), np.zeros(count), np.zeros(count, np.bool_)
    luck = 2 * np.log(columns.offsets[-1])  # About the largest square among so many standard normal draws.
    for n in range(count):
        gradient, hessian = frontier.sums[n, 0], frontier.sums[n, 1]
        variance, least = frontier.variances[n], max(frontier.least_hessians[n], 1e-6)
        unsplit = gradient**2 / (max(hessian, 1e-6) + l2)
        best = unsplit + _LEAST_GAIN
        for j in range(len(columns.features)):
            part = slice(columns.offsets[j], columns.offsets[j + 1])
            gradients, hessians = frontier.histograms[n, 0, part], frontier.histograms[n, 1, part]
            cells, categorical = len(gradients), columns.categorical[j]
            # A feature's cells must add up to the node's sums. What they miss is noise, taken evenly from each.
            gradient_fix, hessian_fix = (gradient - gradients.sum()) / cells, (hessian - hessians.sum()) / cells
            if variance == 0:
                gradient_fix = hessian_fix = 0.0
            missing_gradient, missing_hessian = gradients[0] + gradient_fix, hessians[0] + hessian_fix
            # With no sign of missing values, there is nothing to learn, and future ones go with the majority.
            learn_missing = missing_hessian > 2 * hessian_noise * np.sqrt(variance)
            range_gradient = range_hessian = 0.0
            for low in range(cells - 1, 0, -1):
                range_gradient = gradients[low] + gradient_fix + (0 if categorical else range_gradient)
                range_hessian = hessians[low] + hessian_fix + (0 if categorical else range_hessian)
                heavier_right = int(2 * range_hessian > hessian)
                for missing_right in range(
                    0 if learn_missing else heavier_right, 2 if learn_missing else heavier_right + 1
                ):
                    right_gradient = range_gradient + missing_right * missing_gradient
                    right_hessian = range_hessian + missing_right * missing_hessian
                    left_gradient, left_hessian = gradient - right_gradient, hessian - right_hessian
                    right_cells = (1 if categorical else cells - low) + missing_right
                    noise = variance * right_cells * (cells - right_cells) / cells
                    spare = min(left_hessian, right_hessian) - least
                    if spare < 0 or spare**2 < noise * hessian_noise**2 or right_cells == cells:
                        continue
                    score = (left_gradient**2 - luck * noise) / (left_hessian + l2)
                    score += (right_gradient**2 - luck * noise) / (right_hessian + l2)
                    if score > best:
                        best, gains[n], right_lighter[n] = score, score - unsplit, right_hessian < left_hessian
                        splits[n, 0], splits[n, 1], splits[n, 2] = frontier.nodes[n], columns.features[j], low
                        splits[n, 3], splits[n, 4] = low if categorical else MAX_BINS, missing_right
    return splits, gains, right_lighter
