"""Trees over binned features.

Bin 0 is missing. A number's bin is 1 plus the count of edges at or under it; a category's is 1 plus its code.
Split `s` makes the nodes `2s + 1` (left) and `2s + 2` (right) out of an earlier node, and node 0 is the root.
"""

from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from fedward_shared.arrays import Ints, WireFloats, WireInts
from fedward_shared.query import Count, Wire
from fedward_shared.table import MAX_BINS
from fedward_shared.trees.options import MAX_DEPTH

# A split is a row of five numbers. Bins from LOW to HIGH go right, and so does missing if MISSING_RIGHT is 1.
NODE, FEATURE, LOW, HIGH, MISSING_RIGHT = range(5)


def _as_splits(numbers: Ints) -> Ints:
    if len(numbers) >= 5 * 2**MAX_DEPTH:
        raise ValueError("too many splits")
    return numbers.reshape(-1, 5)


def _check_edges(edges: np.ndarray) -> np.ndarray:
    if len(edges) >= MAX_BINS or not (np.isfinite(edges).all() and (edges[1:] > edges[:-1]).all()):
        raise ValueError(f"expected fewer than {MAX_BINS} rising, finite edges")
    return edges


Splits = Annotated[WireInts, AfterValidator(_as_splits)]
Bin = Annotated[int, Field(ge=0, le=MAX_BINS)]
Edges = tuple[Annotated[WireFloats, AfterValidator(_check_edges)], ...]


class Tree(Wire):
    """`values` has an entry a node: what a row that ends there adds to its margin."""

    splits: Splits
    values: WireFloats

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.values) != 2 * len(self.splits) + 1 or not np.isfinite(self.values).all():
            raise ValueError("expected a finite value for each node")
        return self


class Binning(Wire):
    """`merged` has, by feature, the bins that too few patients are in, each with the bin that it counts as."""

    edges: Edges
    merged: dict[Count, dict[Bin, Bin]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(
            j >= len(self.edges) or max(to.values(), default=0) > len(self.edges[j]) + 1
            for j, to in self.merged.items()
        ):
            raise ValueError("a bin is merged into one that does not exist")
        return self


class Ensemble(Binning):
    """A boosted model. It has a margin an outcome; a round adds a tree to each."""

    base_margins: Annotated[tuple[float, ...], Field(min_length=1)]
    rounds: tuple[tuple[Tree, ...], ...] = ()
