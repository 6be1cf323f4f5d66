"""A table's cases with the columns of each patient's earlier rows beside their own."""

from dataclasses import replace

import numpy as np

from fedward_client.case_table import CaseTable
from fedward_client.cases import Cases
from fedward_shared.errors import FedwardError
from fedward_shared.table import Table


def with_history(cases: CaseTable, table: Table) -> CaseTable:
    """Return the cases with the columns of `table.widened`.

    Only rows of an earlier time count, so one at the same time does not. Where the history runs out, the oldest row
    so far is repeated. Rows that share a time are ordered by their values, so the file's order does not matter.
    """
    if not table.history:
        return cases
    if cases.ids is None or cases.times is None:
        raise FedwardError(f"the model reads each patient's earlier rows. Add '{table.patient}' and '{table.time}'.")
    features, count = cases.matrix.shape
    keyed = Cases.of(CaseTable(cases.matrix, cases.ids, labels=np.zeros(count, np.uint8)))
    order = np.lexsort((keyed.keys, cases.times, keyed.patients))
    patients, times = keyed.patients[order], cases.times[order]
    new_time = np.ones(count, np.bool_)
    new_time[1:] = (patients[1:] != patients[:-1]) | (times[1:] != times[:-1])
    before = np.maximum.accumulate(np.where(new_time, np.arange(count), 0)) - 1
    previous = np.empty(count, np.int64)
    previous[order] = np.where((before >= 0) & (patients[before] == patients), order[before], order)

    matrix = np.empty((table.history, features + 1, count), np.float32)
    matrix[0, :-1], matrix[0, -1] = cases.matrix, (cases.times - cases.times[previous]) / np.timedelta64(1, "h")
    for back in range(1, table.history):
        matrix[back] = matrix[back - 1].take(previous, axis=1)
    return replace(cases, matrix=matrix.reshape(table.history * (features + 1), count))
