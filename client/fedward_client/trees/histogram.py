"""Sorting a tree's rows into its nodes, and summing them there."""

from typing import NamedTuple

import numpy as np

from fedward_shared.arrays import Bins, Ints, Rows
from fedward_shared.kernels import kernel, prefetch
from fedward_shared.trees.predictor import check_splits, goes_right
from fedward_shared.trees.tree import FEATURE, HIGH, LOW, MISSING_RIGHT, NODE

_AHEAD = 16  # How many rows ahead memory is asked for, which pays when the sample is too large for the cache.


class Sample(NamedTuple):
    """The rows and features of one tree, copied together so that they stay in the cache while it grows.

    `bins` has shape (rows, features). `places` gives each of the study's features its column there, or -1, and
    `offsets` bounds each column's cells in a histogram. Node `n` holds the rows `order[spans[n, 0]:spans[n, 1]]`,
    which rise, so a patient's rows stay next to each other.
    """

    bins: Bins
    places: Ints
    offsets: Rows
    patients: Rows
    packed: Ints
    order: Rows
    spans: Ints


@kernel
def gather(columns: Bins, rows: Rows, features: Ints) -> Rows:
    """Return words whose bytes are `columns[features][:, rows].T`, each row padded to a whole word."""
    # Reading four columns at once keeps more of the memory busy, and writes whole words.
    last = len(features) - 1
    words = np.empty((len(rows), last // 4 + 1), np.uint32)
    for start in range(0, len(rows), 8192):
        block, chosen = words[start : start + 8192], rows[start : start + 8192]
        for j in range(words.shape[1]):
            a, b = columns[features[4 * j]], columns[features[min(4 * j + 1, last)]]
            c, d = columns[features[min(4 * j + 2, last)]], columns[features[min(4 * j + 3, last)]]
            for i in range(len(chosen)):
                block[i, j] = a[chosen[i]] | b[chosen[i]] << 8 | c[chosen[i]] << 16 | d[chosen[i]] << 24
    return words


@kernel
def partition(sample: Sample, splits: Ints) -> Ints:
    """Apply the splits that `sample.spans` has no children for yet, and return the spans of all nodes."""
    check_splits(splits, len(sample.places))
    known, bins = len(sample.spans), sample.bins
    spans, aside = np.empty((max(2 * len(splits) + 1, known), 2), np.int64), np.empty_like(sample.order)
    for node in range(known):
        spans[node, 0], spans[node, 1] = sample.spans[node, 0], sample.spans[node, 1]
    for s in range(known // 2, len(splits)):
        if sample.places[splits[s, FEATURE]] < 0:
            raise ValueError("the split is on a feature that this tree does not use")
        start, end = spans[splits[s, NODE], 0], spans[splits[s, NODE], 1]
        rows, j = sample.order[start:end], np.uint32(sample.places[splits[s, FEATURE]])
        low, high, missing_right = np.uint8(splits[s, LOW]), np.uint8(splits[s, HIGH]), splits[s, MISSING_RIGHT] > 0
        rights = np.uint64(0)
        for i in range(len(rows)):
            # Writing to both sides and moving on in one is faster than a branch that cannot be foreseen.
            row = rows[i]
            prefetch(bins, np.int64(rows[min(i + 3 * _AHEAD, len(rows) - 1)]) * bins.shape[1] + j)
            rows[np.uint64(i) - rights] = aside[rights] = row
            rights += np.uint64(goes_right(bins[row, j], low, high, missing_right))
        middle = len(rows) - np.int64(rights)
        right_rows = rows[middle:]
        for i in range(len(right_rows)):
            right_rows[i] = aside[i]
        spans[2 * s + 1, 0], spans[2 * s + 1, 1] = start, start + middle
        spans[2 * s + 2, 0], spans[2 * s + 2, 1] = start + middle, end
    return spans


@kernel
def sum_level(sample: Sample, nodes: Ints, histograms: Ints, scale: int) -> Ints:
    """Return the answer to `GrowLevel`."""
    cells, patients, packed = np.int64(sample.offsets[-1]), sample.patients, sample.packed
    sums = len(nodes) + len(histograms) * cells
    answer = np.zeros(len(nodes) + 2 * sums, np.int64)
    gradients, hessians = answer[len(nodes) : len(nodes) + sums], answer[len(nodes) + sums :]
    for n in range(len(nodes)):
        rows = _rows_of(sample, nodes[n])
        last, count, gradient, hessian = -1, 0, 0, 0
        for i in range(len(rows)):
            patient, value = patients[rows[i]], packed[rows[i]]
            count, last = count + (patient != last), patient
            gradient, hessian = gradient + (value >> 32), hessian + (value & 0xFFFFFFFF)
        answer[n], gradients[n], hessians[n] = count * scale, gradient, hessian
    histogram, batch = np.zeros(cells, np.int64), 2**30 // scale  # So many rows cannot overflow half a word.
    for n in range(len(histograms)):
        rows = _rows_of(sample, histograms[n])
        node_gradients, node_hessians = gradients[len(nodes) + n * cells :], hessians[len(nodes) + n * cells :]
        for first in range(0, len(rows), batch):
            _accumulate(histogram, rows[first : first + batch], packed, sample.bins, sample.offsets)
            for cell in range(cells):
                node_gradients[cell] += histogram[cell] >> 32
                node_hessians[cell] += histogram[cell] & 0xFFFFFFFF
                histogram[cell] = 0
    return answer


@kernel
def _rows_of(sample: Sample, node: int) -> Rows:
    if not 0 <= node < len(sample.spans):
        raise ValueError("the tree has no such node")
    return sample.order[sample.spans[node, 0] : sample.spans[node, 1]]


@kernel
def _accumulate(histogram: Ints, rows: Rows, packed: Ints, bins: Bins, offsets: Rows) -> None:
    # Four rows at once share the look-up of a feature's offset, and their loads overlap.
    width, fours = bins.shape[1], len(rows) - len(rows) % 4
    for i in range(0, fours, 4):
        for ahead in range(i + _AHEAD, min(i + _AHEAD + 4, len(rows))):
            prefetch(packed, rows[ahead])
            for byte in range(0, width + 63, 64):
                prefetch(bins, np.int64(rows[ahead]) * width + min(byte, width - 1))
        a, b, c, d = rows[i], rows[i + 1], rows[i + 2], rows[i + 3]
        value_a, value_b, value_c, value_d = packed[a], packed[b], packed[c], packed[d]
        for j in range(len(offsets) - 1):
            offset = np.uint64(offsets[j])
            histogram[offset + bins[a, j]] += value_a
            histogram[offset + bins[b, j]] += value_b
            histogram[offset + bins[c, j]] += value_c
            histogram[offset + bins[d, j]] += value_d
    for i in range(fours, len(rows)):
        for j in range(len(offsets) - 1):
            histogram[np.uint64(offsets[j]) + bins[rows[i], j]] += packed[rows[i]]
