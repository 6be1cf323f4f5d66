"""Facts of one kind as plain arrays, each with the stretch of time in which it could be seen."""

from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedward_client.records.model import ArrowTable
from fedward_shared.arrays import Floats, Ints
from fedward_shared.kernels import kernel

NEVER = 2**62  # Later than any time.

Patients = NDArray[np.int32]


def microseconds(column: Any) -> Ints:
    """Return an Arrow column of times as numbers, with NEVER for null."""
    numbers: Ints = column.cast(pa.int64()).fill_null(NEVER).to_numpy()
    return numbers


class Series(NamedTuple):
    """Sorted by patient and time, in microseconds. A prediction at t sees a fact if known < t <= until."""

    patient: Patients
    time: Ints
    known: Ints
    until: Ints
    value: Floats

    @classmethod
    def of(cls, table: ArrowTable, known: str = "known", until: str | None = None, value: str | None = None) -> Self:
        """Read the named columns. Without `until` a fact is seen for ever, and without `value` it is worth 1."""
        return cls(
            table["patient"].to_numpy(),
            microseconds(table["time"]),
            microseconds(table[known]),
            microseconds(table[until]) if until else np.full(len(table), NEVER),
            table[value].to_numpy() if value else np.ones(len(table), np.float32),
        )

    def take(self, rows: NDArray[Any]) -> "Series":
        return Series._make(column.take(rows) for column in self)

    def copy(self) -> "Series":
        """Kernels are given only copies, since they would be compiled again for Arrow's read-only arrays."""
        return Series._make(column.copy() for column in self)

    def where(self, kept: Any) -> "Series":
        return self.take(np.flatnonzero(kept))

    def valued(self, values: NDArray[Any]) -> "Series":
        """Return the same facts with other values, less those whose new value is not a finite number."""
        with np.errstate(over="ignore"):
            values = values.astype(np.float32)
        return self._replace(value=values).where(np.isfinite(values))

    def merged(self, other: "Series") -> "Series":
        if not len(other.time):
            return self
        both = Series._make(np.concatenate([getattr(self, name), getattr(other, name)]) for name in self._fields)
        return both.take(_merge_order(self, other))

    def paired(self, other: "Series", reach: int) -> tuple["Series", Ints, Ints]:
        """Pair each fact with the newest of `other` from its own time or up to `reach` before.

        A partner can arrive late or be corrected, so a fact is repeated for each stretch in which it has another.
        Return those versions, and for each its row here and its partner's row in `other`, or -1 for none.
        """
        own, partner, known, until = _pair(self, other, reach)
        return Series(self.patient[own], self.time[own], known, until, self.value[own]), own, partner


def at(column: NDArray[Any], rows: Ints, absent: float) -> NDArray[Any]:
    """Return a column's entries at `rows`, and `absent` where a row is -1."""
    return np.append(column, column.dtype.type(absent)).take(rows)


@kernel
def _merge_order(first: Series, second: Series) -> Ints:
    m, n = len(first.time), len(second.time)
    order, i, j = np.empty(m + n, np.int64), 0, 0
    while i + j < m + n:
        if j == n or (i < m and (first.patient[i], first.time[i]) <= (second.patient[j], second.time[j])):
            order[i + j] = i
            i += 1
        else:
            order[i + j] = m + j
            j += 1
    return order


@kernel
def _pair(own: Series, other: Series, reach: int) -> Ints:
    """Return shape (4, versions): the fact's row, its partner's, and the version's known and until."""
    versions = np.empty((4, 0), np.int64)
    for writing in (False, True):  # The first pass only counts.
        count, after = 0, 0
        for i in range(len(own.time)):
            patient, time = own.patient[i], own.time[i]
            while after < len(other.time) and (other.patient[after], other.time[after]) <= (patient, time):
                after += 1
            known = own.known[i]
            while known < own.until[i]:
                partner, until, j = -1, own.until[i], after - 1
                while partner < 0 and j >= 0 and other.patient[j] == patient and other.time[j] >= time - reach:
                    if other.known[j] > known:
                        until = min(until, other.known[j])
                    elif other.until[j] > known:
                        partner, until = j, min(until, other.until[j])
                    j -= 1
                if writing:
                    versions[0, count], versions[1, count] = i, partner
                    versions[2, count], versions[3, count] = known, until
                count += 1
                known = until
        if not writing:
            versions = np.empty((4, count), np.int64)
    return versions
