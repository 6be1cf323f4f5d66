"""Random draws, for whole arrays at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Random = np.random.Generator


def happens(random: Random, log_odds: Array) -> Array:
    return random.logistic(size=log_odds.shape) < log_odds


def choose(random: Random, log_weights: Array) -> Array:
    """A column for each row, in proportion to its weight."""
    choices: Array = np.argmax(log_weights + random.gumbel(size=log_weights.shape), axis=1)
    return choices


def around(random: Random, median: float | Array, spread: float, size: int | tuple[int, ...]) -> Array:
    """Log-normal draws."""
    return median * np.exp(spread * random.standard_normal(size))


def log(weight: float | Array) -> Array:
    """The logarithm, with zero taken as too small ever to be drawn."""
    return np.asarray(np.log(np.maximum(weight, 1e-30)))


def spread_out(counts: Array) -> tuple[Array, Array]:
    """Each row's index as often as its count says, and 0, 1, 2... within each row."""
    rows = np.repeat(np.arange(len(counts)), counts)
    return rows, np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]
