"""From values to bins."""

import numpy as np

from fedward_shared.arrays import Bins, Floats, Rows
from fedward_shared.kernels import kernel
from fedward_shared.trees.tree import Binning

_BLOCK = 1024


def to_bins(matrix: Floats, rows: Rows, binning: Binning) -> Bins:
    """Bin the given rows of a (features, rows) matrix, into an array of shape (features, len(rows))."""
    bins = np.empty((len(matrix), len(rows)), np.uint8)
    places = np.argsort(rows).astype(np.uint32)  # Values are read in the order in which they lie.
    rising = rows[places]
    for j, (values, edges, out) in enumerate(zip(matrix, binning.edges, bins, strict=True)):
        final, merged = np.arange(256, dtype=np.uint8), binning.merged.get(j, {})
        final[list(merged)] = list(merged.values())
        padded = np.concatenate([edges, np.full(-len(edges) % 8, np.nan, np.float32)])
        _bin_column(values, rising, places, padded, final, out)
    return bins


@kernel
def _bin_column(values: Floats, rows: Rows, places: Rows, edges: Floats, final: Bins, out: Bins) -> None:
    # Comparing a block with every edge, eight at a time, vectorises, which a binary search does not.
    block = np.zeros(_BLOCK, np.float32)
    counts = np.empty(_BLOCK, np.int32)
    for start in range(0, len(rows), _BLOCK):
        chosen, target = rows[start : start + _BLOCK], places[start : start + _BLOCK]
        for i in range(len(chosen)):
            block[i] = values[chosen[i]]
        for i in range(_BLOCK):
            counts[i] = block[i] == block[i]
        for k in range(0, len(edges), 8):
            e0, e1, e2, e3, e4, e5, e6, e7 = edges[k : k + 8]
            for i in range(_BLOCK):
                value = block[i]
                counts[i] += (value >= e0) + (value >= e1) + (value >= e2) + (value >= e3)
                counts[i] += (value >= e4) + (value >= e5) + (value >= e6) + (value >= e7)
        for i in range(len(target)):
            out[target[i]] = final[np.uint8(counts[i])]
