"""From records to cases. A task poses them, with their labels, and its feature schema fills the matrix."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from fedward_client.case_table import CaseTable
from fedward_client.features.matrix import feature_matrix
from fedward_client.records.model import Records
from fedward_client.tasks.posed import Posed
from fedward_client.tasks.sepsis.cases import sepsis_cases
from fedward_shared.tasks import BaseTask
from fedward_shared.tasks.sepsis_warning import SepsisWarning

_POSERS: dict[type[BaseTask], Callable[[Any, Records, bool], Posed]] = {SepsisWarning: sepsis_cases}


def task_cases(task: BaseTask, records: Records, labelled: bool) -> CaseTable:
    """Return the task's cases, by patient and time. Unless they are `labelled`, no label is looked at."""
    posed = _POSERS[type(task)](task, records, labelled)
    patients, times = posed.cases.patients, posed.cases.times
    return CaseTable(
        matrix=feature_matrix(task.features, records, patients, times, task.concepts),
        ids=pa.DictionaryArray.from_arrays(patients, records.patients["id"].combine_chunks()),
        times=times,
        labels=posed.labels,
        gains=posed.gains,
        second_labels=posed.second_labels,
        own_labels=posed.own_labels,
        notes=posed.notes,
    )
