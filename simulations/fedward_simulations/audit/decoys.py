"""Made-up patients, who show what so many guesses get by luck where a cohort has too few test patients for that.

Luck comes from features that go together, so shuffled columns would understate it. Each value is instead borrowed from
a row in which the earlier features predict about the same (predictive mean matching; Little, JBES 1988;6:287).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fedward_shared.arrays import Bools, Floats, Rows
from fedward_simulations.audit.judging import Strangers

DECOYS, _MOST_COHORTS = 20_000, 100
_NEAR = 0.05  # A donor is within so great a share of the rows, in the order of their predictions.
_FIRST = 2**31  # Far above any real patient's number.


class Side(NamedTuple):
    """Candidates' rows, of one cohort after another."""

    rows: np.ndarray
    patients: Rows
    strangers: Strangers | None
    cohorts: int = 1


def donors(matrix: Floats, rows: Rows) -> Rows:
    """Return, in shape (features, decoys), which of the rows lends each value."""
    random = np.random.default_rng(0)
    rows = random.permutation(rows)[:DECOYS]
    ranks = np.array([np.searchsorted(np.sort(own), own) for own in matrix[:, rows]], np.float32)
    ranks = (ranks - ranks.mean(axis=1, keepdims=True)) / ranks.std(axis=1, keepdims=True).clip(1e-9)
    # Each row of this inverse is a feature's residual, after a ridge regression on those before it.
    residuals = np.linalg.inv(np.linalg.cholesky(ranks @ ranks.T / len(rows) + 0.01 * np.eye(len(ranks))))
    chosen, made = np.empty((len(ranks), DECOYS), np.int64), np.empty((len(ranks), DECOYS), np.float32)
    for j, slopes in enumerate(residuals.astype(np.float32)):
        real, wanted = slopes[:j] @ ranks[:j], slopes[:j] @ made[:j]
        shares = np.lexsort([random.random(DECOYS), wanted]).argsort() / DECOYS + random.uniform(-_NEAR, _NEAR, DECOYS)
        places = (1 - np.abs(1 - np.abs(shares))) * (len(rows) - 1)  # Reflected at both ends.
        chosen[j] = np.lexsort([random.random(len(rows)), real])[np.rint(places).astype(np.int64)]
        made[j] = ranks[j, chosen[j]]
    return rows[chosen]


def sides(rows: np.ndarray, patients: Rows, inside: Bools, made_up: Callable[[Rows], np.ndarray]) -> list[Side]:
    """Return the candidates in the sums, any outside them, and made-up cohorts as large as the first.

    `made_up` gives the rows of the decoys with those numbers.
    """
    size, others = min(int(inside.sum()), DECOYS), int(np.sum(~inside))
    numbers = np.arange((cohorts := min(DECOYS // size, _MOST_COHORTS)) * size, dtype=np.uint32)
    found = [
        Side(rows[inside], patients[inside], None),
        Side(rows[~inside], patients[~inside], Strangers(weight=inside.sum() / max(others, 1))),
        Side(made_up(numbers), size * (_FIRST // size) + numbers, Strangers(cohort_size=size), cohorts),
    ]
    return [side for side in found if len(side.rows)]
