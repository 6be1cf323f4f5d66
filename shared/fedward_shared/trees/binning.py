"""From values to bins."""

from collections.abc import Sequence

import numpy as np

from fedward_shared.arrays import Bins, Floats, Rows
from fedward_shared.kernels import kernel

_BLOCK = 1024


def to_bins(matrix: Floats, rows: Rows, edges: Sequence[Floats]) -> Bins:
    """Bin the given rows of a (features, rows) matrix, into an array of shape (features, len(rows))."""
    bins = np.empty((len(matrix), len(rows)), np.uint8)
    for values, feature_edges, out in zip(matrix, edges, bins, strict=True):
        _bin_column(values, rows, feature_edges, out)
    return bins


@kernel
def _bin_column(values: Floats, rows: Rows, edges: Floats, out: Bins) -> None:
    # Comparing a block with every edge vectorises, which a binary search does not.
    block = np.zeros(_BLOCK, np.float32)
    counts = np.empty(_BLOCK, np.int32)
    for start in range(0, len(rows), _BLOCK):
        chosen, target = rows[start : start + _BLOCK], out[start : start + _BLOCK]
        for i in range(len(chosen)):
            block[i] = values[chosen[i]]
        for i in range(_BLOCK):
            counts[i] = block[i] == block[i]
        for edge in edges:
            for i in range(_BLOCK):
                counts[i] += block[i] >= edge
        for i in range(len(target)):
            target[i] = counts[i]
