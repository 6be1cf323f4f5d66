"""Sums over patients in which nobody's vector is longer than one `UNIT`, however many rows they have."""

from collections.abc import Sequence

import numpy as np

from fedward_shared.arrays import Doubles, Floats, Ints, Rows
from fedward_shared.differential.queries import UNIT
from fedward_shared.kernels import kernel

# Rounding a total moves each entry by up to a half, and float arithmetic by far less. This leaves room for both.
_ROOM = 0.999


@kernel
def clipped_cells(patients: Rows, cells: Rows, values: Floats, size: int) -> Ints:
    """Return shape (len(values), size): each row of `values` summed by cell. A patient's entries lie together."""
    totals, own = np.zeros((len(values), size), np.int64), np.zeros((len(values), size))
    touched, is_touched, count = np.empty(size, np.uint32), np.zeros(size, np.bool_), 0
    for i in range(len(cells)):
        cell = cells[i]
        if cell >= size:
            raise ValueError("there is no such cell")
        if not is_touched[cell]:
            touched[count], is_touched[cell], count = cell, True, count + 1
        for k in range(len(values)):
            own[k, cell] += values[k, i]
        if i + 1 == len(cells) or patients[i + 1] != patients[i]:
            squares = 0.0
            for cell in touched[:count]:
                for k in range(len(values)):
                    squares += own[k, cell] ** 2
            scale = (UNIT - 1) / max(1.0, np.sqrt(squares))
            for cell in touched[:count]:
                for k in range(len(values)):
                    if np.isfinite(squares):
                        totals[k, cell] += np.int64(own[k, cell] * scale)  # Towards zero, so it only gets shorter.
                    own[k, cell] = 0
                is_touched[cell] = False
            count = 0
    return totals


def clipped_gradient(patients: Rows, layers: Sequence[tuple[Doubles, Doubles]]) -> Ints:
    """Return the summed gradient of dense layers: for each, its weights (outputs, inputs) and then its biases.

    A layer is its inputs and the loss's slopes in its outputs, a row a case. A case's gradient is their outer product,
    whose length is the product of theirs, and a patient's is at most as long as their cases' laid end to end.
    """
    squares = sum((np.einsum("ij,ij->i", x, x) + 1) * np.einsum("ij,ij->i", slopes, slopes) for x, slopes in layers)
    lengths = np.bincount(patients, np.sqrt(squares))[patients]
    kept = np.isfinite(lengths)  # Weights that overflow on one patient must not show in the total.
    scales, parts = _ROOM * UNIT / np.maximum(lengths[kept, None], 1), list[Doubles]()
    for x, slopes in layers:
        scaled = scales * slopes[kept]
        parts += [(scaled.T @ (x if kept.all() else x[kept])).ravel(), scaled.sum(axis=0)]
    return np.rint(np.concatenate(parts)).astype(np.int64)
