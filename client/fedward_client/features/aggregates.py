"""The kernels that look at a series through each case's window.

A window's sums are always added up from its oldest visible fact to its newest, and nothing is ever taken off them.
So a case's features depend on its own visible facts alone, to the last bit, whichever cases are computed with it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedward_client.features.series import NEVER, Patients, Series, at
from fedward_shared.arrays import Floats, Ints
from fedward_shared.features.columns import Take
from fedward_shared.features.windows import HOUR
from fedward_shared.kernels import kernel

_TAKES: tuple[Take, ...] = (
    *("count", "any", "missing", "last", "hours_since", "first", "min", "max", "sum", "mean"),
    *("deviation", "under", "within", "over", "change", "last_change", "sd", "slope", "intercept"),
)
_COUNT, _ANY, _MISSING, _LAST, _HOURS_SINCE, _FIRST, _MIN, _MAX, _SUM, _MEAN = range(10)
_DEVIATION, _UNDER, _WITHIN, _OVER, _CHANGE, _LAST_CHANGE, _SD, _SLOPE, _INTERCEPT = range(10, 19)


class Spans(NamedTuple):
    """Cases, sorted by patient and time. Each looks at start <= a fact's time < end, as things stood at `time`."""

    patient: Patients
    time: Ints
    start: Ints
    end: Ints


def aggregate(series: Series, spans: Spans, takes: Sequence[Take], low: float = 0, high: float = 0) -> Floats:
    """Return shape (takes, cases). The range counts are of values below `low`, above `high`, and in between."""
    if tuple(takes) == ("last",):
        return at(series.value, newest(series, spans), np.nan)[None]
    rows = np.array([takes.index(take) if take in takes else -1 for take in _TAKES])
    out = np.empty((len(takes), len(spans.time)), np.float32)
    _aggregate(series, spans, np.float32(low), np.float32(high), rows, out)
    return out


@kernel
def newest(series: Series, spans: Spans) -> Ints:
    """Return the row of each case's newest visible fact, or -1."""
    rows = np.full(len(spans.time), -1)
    begin, stop, after = 0, 0, 0
    for case in range(len(rows)):
        if case == 0 or spans.patient[case] != spans.patient[case - 1]:
            begin, stop = _rows_of(series.patient, spans.patient[case], stop)
            after = begin
        after = _seek(series.time, spans.end[case], after, begin, stop)
        for i in range(after - 1, begin - 1, -1):
            if series.time[i] < spans.start[case]:
                break
            if series.known[i] < spans.time[case] <= series.until[i]:
                rows[case] = i
                break
    return rows


@kernel
def _rows_of(patients: Patients, patient: int, begin: int) -> tuple[int, int]:
    while begin < len(patients) and patients[begin] < patient:
        begin += 1
    stop = begin
    while stop < len(patients) and patients[stop] == patient:
        stop += 1
    return begin, stop


@kernel
def _seek(times: Ints, time: int, row: int, begin: int, stop: int) -> int:
    """Return the first row at or after `time`, walking from the last case's `row`, which is seldom far."""
    while row < stop and times[row] < time:
        row += 1
    while row > begin and times[row - 1] >= time:
        row -= 1
    return row


@kernel
def _aggregate(series: Series, spans: Spans, low: np.float32, high: np.float32, rows: Ints, out: Floats) -> None:
    _, times, knowns, untils, values = series
    trend = rows[_SLOPE] >= 0 or rows[_INTERCEPT] >= 0
    ranged = rows[_UNDER] >= 0 or rows[_WITHIN] >= 0 or rows[_OVER] >= 0

    def put(take: int, case: int, value: float | np.floating) -> None:
        if rows[take] >= 0:
            out[rows[take], case] = value

    out[:] = np.nan
    begin = stop = lower = upper = 0
    # The sums cover the rows from `origin` to `done`, and hold until `expiry`, when one of those appears or goes.
    origin = done = expiry = n = under = over = first_time = last_time = 0
    first = last = previous = least = most = np.float32(0)
    y_sum = yy_sum = x_sum = xx_sum = xy_sum = 0.0  # About the first fact, so that large offsets lose no digits.
    for case in range(len(spans.time)):
        now = spans.time[case]
        if case == 0 or spans.patient[case] != spans.patient[case - 1]:
            begin, stop = _rows_of(series.patient, spans.patient[case], stop)
            lower, upper, origin = begin, begin, -1
        lower = _seek(times, spans.start[case], lower, begin, stop)
        upper = _seek(times, spans.end[case], upper, begin, stop)
        while upper > lower and knowns[upper - 1] >= now:  # A pending result would only make the sums expire.
            upper -= 1
        if lower != origin or upper < done or now > expiry:
            origin, done, expiry, n, under, over = lower, lower, NEVER, 0, 0, 0
            y_sum = yy_sum = x_sum = xx_sum = xy_sum = 0.0
        for i in range(np.uint64(done), np.uint64(upper)):  # Unsigned, which spares the test for a negative index.
            if knowns[i] >= now:
                expiry = min(expiry, knowns[i])
            elif untils[i] >= now:
                expiry = min(expiry, untils[i])
                previous, last, last_time = last, values[i], times[i]
                if n == 0:
                    first, least, most, first_time = last, last, last, last_time
                n += 1
                least, most = min(least, last), max(most, last)
                y = np.float64(last) - np.float64(first)
                y_sum += y
                yy_sum += y * y
                if trend:
                    x = np.float64(last_time - first_time)
                    x_sum += x
                    xx_sum += x * x
                    xy_sum += x * y
                if ranged:
                    under += last < low
                    over += last > high
        done = max(done, upper)

        put(_COUNT, case, n)
        put(_ANY, case, n > 0)
        put(_MISSING, case, n == 0)
        if n == 0:
            put(_SUM, case, 0)
            continue
        y_mean, change = y_sum / n, np.float64(last) - np.float64(first)
        put(_LAST, case, last)
        put(_HOURS_SINCE, case, (now - last_time) / HOUR)
        put(_FIRST, case, first)
        put(_MIN, case, least)
        put(_MAX, case, most)
        put(_SUM, case, y_sum + n * np.float64(first))
        put(_MEAN, case, y_mean + first)
        put(_DEVIATION, case, change - y_mean)
        put(_UNDER, case, under)
        put(_WITHIN, case, n - under - over)
        put(_OVER, case, over)
        if n == 1:
            continue
        put(_CHANGE, case, change)
        put(_LAST_CHANGE, case, last - previous)
        if rows[_SD] >= 0:
            put(_SD, case, np.sqrt(max(yy_sum - y_sum * y_mean, 0.0) / (n - 1)))
        if trend and last_time > first_time:
            slope = (xy_sum - x_sum * y_mean) / (xx_sum - x_sum * x_sum / n)
            put(_SLOPE, case, slope * HOUR)
            put(_INTERCEPT, case, first + y_mean + slope * (now - first_time - x_sum / n))
