"""A few thousand patients at a time: their cases, and their records as each case saw them.

Working in batches keeps the arrays in the processor's cache, and memory flat however large the records are.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedward_client.features.aggregates import Spans, newest
from fedward_client.features.events import DISCHARGE_CODES, event_series, rows_where
from fedward_client.features.measurements import Measurements
from fedward_client.features.series import NEVER, Patients, Series, at, microseconds
from fedward_client.records.model import SCHEMAS, ArrowTable, Records
from fedward_shared.arrays import Bools, Doubles, Floats, Ints
from fedward_shared.features.columns import Events, Source
from fedward_shared.features.windows import ALL, YEAR, Edge, Eventful, Window
from fedward_shared.kernels import kernel

BATCH_CASES = 1 << 15
BATCH_OBSERVATIONS = 1 << 19
ADULT_YEARS = 16  # NEWS2's lower limit.

Times = NDArray[np.datetime64]


class Batch:
    """Cases sorted by patient and time. `records` has the facts of these patients, and every row of `patients`."""

    def __init__(self, records: Records, patients: Patients, times: Ints) -> None:
        self.records, self.patients, self.times = records, patients, times
        self._events: dict[Events, Series] = {}
        self._starts: dict[str, Ints] = {}
        self._edges: dict[Edge, Ints] = {0: times}

    @cached_property
    def measurements(self) -> Measurements:
        return Measurements(self.records)

    def series(self, source: Source) -> Series:
        if isinstance(source, str):
            return self.measurements[source]
        if source not in self._events:
            pooled = source.kind == "measurements"
            found = self.measurements.recorded(*source.keys) if pooled else event_series(self.records, source)
            self._events[source] = found
        return self._events[source]

    def spans(self, window: Window, source: Source = "") -> Spans:
        start, end = map(self._edge, window)
        if isinstance(source, Events) and source.kind in DISCHARGE_CODES:
            end = np.minimum(end, self._edge("admission"))  # Whenever they were entered, these describe earlier stays.
        return Spans(self.patients, self.times, start, end)

    def _edge(self, edge: Edge) -> Ints:
        if edge not in self._edges:
            if isinstance(edge, Eventful):
                for back in range(1, edge.back + 1):
                    if (step := replace(edge, back=back)) not in self._edges:
                        self._edges[step] = self._step_start(step)
            else:
                self._edges[edge] = self._admission() if edge == "admission" else self.times - edge
        return self._edges[edge]

    def _step_start(self, edge: Eventful) -> Ints:
        """Where no facts are left, the step starts where it ends."""
        earlier = Window(ALL, replace(edge, back=edge.back - 1) if edge.back > 1 else 0)
        latest = np.full(len(self.times), -NEVER)
        for source in edge.sources:
            series = self.series(source)
            latest = np.maximum(latest, at(series.time, newest(series, self.spans(earlier, source)), -NEVER))
        start = self.times + (latest - self.times) // edge.step * edge.step
        return np.where(latest == -NEVER, self._edge(earlier.end), start)

    def _admission(self) -> Ints:
        """The start of the current stay in hospital or in the ICU, or else of another, or else the prediction time."""
        inpatient = np.minimum(self.stay_start("hospital"), self.stay_start("icu"))
        other = np.minimum(self.stay_start("emergency"), self.stay_start("ward"))
        return np.where(inpatient == NEVER, np.minimum(other, self.times), inpatient)

    def current_stay(self, candidates: Bools) -> Ints:
        """Return the row of the latest of these stays that has begun and has not been seen to end, or -1."""
        rows = np.flatnonzero(candidates)
        stays = Series.of(self.records.stays, until="end").take(rows)
        return at(rows, newest(stays, self.spans(Window(ALL))), -1)

    def stay_start(self, kind: str) -> Ints:
        """Return when the current stay of this kind began, or NEVER."""
        if kind not in self._starts:
            stays = self.records.stays
            rows = self.current_stay(rows_where(stays["kind"], lambda one: one == kind))
            self._starts[kind] = at(microseconds(stays["time"]), rows, NEVER)
        return self._starts[kind]

    def of_patient(self, column: str, read: Callable[[Any], NDArray[Any]]) -> NDArray[Any]:
        """Return, for each case, what `read` makes of a column of the patients table."""
        first, last = int(self.patients[0]), int(self.patients[-1])
        return read(self.records.patients[column][first : last + 1]).take(self.patients - first)

    @cached_property
    def age(self) -> Doubles:
        birth = self.of_patient("birth", microseconds)
        return np.where(birth == NEVER, np.nan, (self.times - birth) / YEAR)

    def for_adults(self, values: Any) -> Floats:
        """Scores and normal ranges say nothing about a child. A patient of unknown age is taken for an adult."""
        return np.where(self.age < ADULT_YEARS, np.float32(np.nan), np.asarray(values, np.float32))


Compute = Callable[[Batch], Iterable[tuple[int, NDArray[Any]]]]


def in_batches(compute: Compute, rows: int, records: Records, patients: Patients, times: Times) -> Floats:
    """Return shape (rows, cases), in the cases' own order. `compute` yields each row's number and values."""
    patients, times = np.array(patients, np.int32), np.array(times, "datetime64[us]")
    if patients.shape != times.shape or np.isnat(times).any():
        raise ValueError("every case needs one patient and one time")
    if len(patients) and not 0 <= patients.min() <= patients.max() < len(records.patients):
        raise ValueError("a case's patient is not a row of the patients table")
    moments, order = times.view(np.int64), np.arange(len(times))
    if not _is_sorted(patients, moments):
        order = np.lexsort((moments, patients))
        patients, moments = patients[order], moments[order]

    observed = records.observations["patient"]
    cuts = [observed[row].as_py() for row in range(0, len(observed), BATCH_OBSERVATIONS)]
    edges = np.unique(np.array([0, *cuts, *patients[::BATCH_CASES], len(records.patients)], np.int32))
    case_edges = np.searchsorted(patients, edges)
    facts = {name: getattr(records, name) for name in SCHEMAS if name != "patients"}
    fact_edges = {name: _rows_before(table, edges) for name, table in facts.items()}
    matrix = np.empty((rows, len(order)), np.float32)

    def fill(index: int) -> None:
        cases = slice(*case_edges[index : index + 2])
        tables = {name: table[slice(*fact_edges[name][index : index + 2])] for name, table in facts.items()}
        for row, values in compute(Batch(replace(records, **tables), patients[cases], moments[cases])):
            _store(np.asarray(values, np.float32), order[cases], matrix[row])

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(fill, np.flatnonzero(np.diff(case_edges))))
    return matrix


def _rows_before(table: ArrowTable, patients: Patients) -> Ints:
    rows = np.zeros(len(patients), np.int64)
    for chunk in table["patient"].chunks:
        rows += np.searchsorted(chunk.to_numpy(), patients)
    return rows


@kernel
def _is_sorted(patients: Patients, times: Ints) -> bool:
    for i in range(1, len(times)):  # noqa: SIM110
        if (patients[i], times[i]) < (patients[i - 1], times[i - 1]):
            return False
    return True


@kernel
def _store(values: Floats, places: Ints, row: Floats) -> None:
    """Write with one form of NaN and of zero, so that equal cases have equal bytes."""
    for i in range(len(values)):
        row[np.uint64(places[i])] = values[i] + np.float32(0) if np.isfinite(values[i]) else np.float32(np.nan)
