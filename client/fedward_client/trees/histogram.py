"""Sorting a tree's rows into its nodes, and summing them there."""

from typing import NamedTuple

import numpy as np

from fedward_shared.arrays import Bins, Ints, Rows
from fedward_shared.kernels import kernel, prefetch
from fedward_shared.trees.predictor import check_splits, goes_right
from fedward_shared.trees.tree import FEATURE, HIGH, LOW, MISSING_RIGHT, NODE

_AHEAD = 8  # How many rows ahead memory is asked for.


class Sample(NamedTuple):
    """A tree's rows and their packed gradients. Node `n` holds `spans[n, 0]:spans[n, 1]` of both, in row order."""

    rows: Rows
    packed: Ints
    spans: Ints


@kernel
def partition(rows: Rows, packed: Ints, old_spans: Ints, splits: Ints, columns: Bins) -> Ints:
    """Apply the splits that `old_spans` has no children for yet, and return the spans of all nodes."""
    check_splits(splits, len(columns))
    if len(old_spans) > 2 * len(splits) + 1:
        raise ValueError("the tree has lost splits")
    spans = np.empty((2 * len(splits) + 1, 2), np.int64)
    for node in range(len(old_spans)):
        spans[node, 0], spans[node, 1] = old_spans[node, 0], old_spans[node, 1]
    right_rows, right_packed = np.empty_like(rows), np.empty_like(packed)
    for s in range(len(old_spans) // 2, len(splits)):
        start, end = spans[splits[s, NODE]]
        node_rows, node_packed, column = rows[start:end], packed[start:end], columns[splits[s, FEATURE]]
        low, high, missing_right = np.uint8(splits[s, LOW]), np.uint8(splits[s, HIGH]), splits[s, MISSING_RIGHT] > 0
        lefts = rights = np.uint64(0)
        for i in range(len(node_rows)):
            # Writing to both sides and moving on in one is faster than a branch that cannot be foreseen.
            row, value = node_rows[i], node_packed[i]
            right = np.uint64(goes_right(column[row], low, high, missing_right))
            node_rows[lefts], node_packed[lefts], right_rows[rights], right_packed[rights] = row, value, row, value
            lefts, rights = lefts + (np.uint64(1) - right), rights + right
        middle = np.int64(lefts)
        for i in range(len(node_rows) - middle):
            node_rows[middle + i], node_packed[middle + i] = right_rows[i], right_packed[i]
        spans[2 * s + 1, 0], spans[2 * s + 1, 1] = start, start + middle
        spans[2 * s + 2, 0], spans[2 * s + 2, 1] = start + middle, end
    return spans


@kernel
def sum_level(
    sample: Sample,
    patients: Rows,
    by_row: Bins,
    features: Rows,
    offsets: Rows,
    nodes: Ints,
    histograms: Ints,
    scale: int,
) -> Ints:
    """Return the answer to `GrowLevel`. `by_row` has shape (rows, all features); `offsets` bounds each one's cells."""
    rows, packed, spans = sample
    cells = np.int64(offsets[-1])
    sums = len(nodes) + len(histograms) * cells
    answer = np.zeros(len(nodes) + 2 * sums, np.int64)
    gradients, hessians = answer[len(nodes) : len(nodes) + sums], answer[len(nodes) + sums :]
    for n, node in enumerate(nodes):
        start, end = _span(spans, node)
        last, count, gradient, hessian = -1, 0, 0, 0
        for row, value in zip(rows[start:end], packed[start:end]):  # noqa: B905
            count, last = count + (patients[row] != last), patients[row]
            gradient, hessian = gradient + (value >> 32), hessian + (value & 0xFFFFFFFF)
        answer[n], gradients[n], hessians[n] = count * scale, gradient, hessian
    histogram, batch = np.zeros(cells, np.int64), 2**30 // scale  # So many rows cannot overflow half a word.
    for n, node in enumerate(histograms):
        start, end = _span(spans, node)
        node_gradients, node_hessians = gradients[len(nodes) + n * cells :], hessians[len(nodes) + n * cells :]
        for first in range(start, end, batch):
            part = slice(first, min(first + batch, end))
            _accumulate(histogram, rows[part], packed[part], by_row, features, offsets)
            for cell in range(cells):
                node_gradients[cell] += histogram[cell] >> 32
                node_hessians[cell] += histogram[cell] & 0xFFFFFFFF
                histogram[cell] = 0
    return answer


@kernel
def _span(spans: Ints, node: int) -> tuple[int, int]:
    if not 0 <= node < len(spans):
        raise ValueError("the tree has no such node")
    return spans[node, 0], spans[node, 1]


@kernel
def _accumulate(histogram: Ints, rows: Rows, packed: Ints, by_row: Bins, features: Rows, offsets: Rows) -> None:
    # Four rows at once share the look-ups of the feature and its offset.
    width, fours = by_row.shape[1], len(rows) - len(rows) % 4
    for i in range(0, fours, 4):
        for ahead in range(i + _AHEAD, min(i + _AHEAD + 4, len(rows))):
            for byte in range(0, width + 63, 64):
                prefetch(by_row, np.int64(rows[ahead]) * width + min(byte, width - 1))
        a, b, c, d = rows[i], rows[i + 1], rows[i + 2], rows[i + 3]
        value_a, value_b, value_c, value_d = packed[i], packed[i + 1], packed[i + 2], packed[i + 3]
        for j in range(len(features)):
            feature, offset = features[j], np.uint64(offsets[j])
            histogram[offset + by_row[a, feature]] += value_a
            histogram[offset + by_row[b, feature]] += value_b
            histogram[offset + by_row[c, feature]] += value_c
            histogram[offset + by_row[d, feature]] += value_d
    for i in range(fours, len(rows)):
        for j in range(len(features)):
            histogram[np.uint64(offsets[j]) + by_row[rows[i], features[j]]] += packed[i]


@kernel
def transpose(columns: Bins) -> Bins:
    """In blocks that fit the cache, which NumPy's own copy does not do."""
    by_row = np.empty((columns.shape[1], len(columns)), np.uint8)
    for start in range(0, len(by_row), 256):
        block = by_row[start : start + 256]
        for j in range(len(columns)):
            column = columns[j, start : start + 256]
            for i in range(len(block)):
                block[i, j] = column[i]
    return by_row
