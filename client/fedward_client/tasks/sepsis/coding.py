"""Sepsis as discharge codes record it: for a whole stay, with no onset."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedward_client.records.model import ArrowTable, Records
from fedward_client.tasks.events import is_one_of
from fedward_client.tasks.spells import Spells
from fedward_shared.arrays import Bools
from fedward_shared.tasks.sepsis_warning import Codes


def sepsis_diagnoses(records: Records, codes: Codes) -> ArrowTable:
    diagnoses, older = records.diagnoses, is_one_of(records.diagnoses["edition"], "icd-9-cm")
    wanted = np.zeros(len(diagnoses), np.bool_)
    for prefixes, edition in ((codes.icd_10, pc.invert(older)), (codes.icd_9, older)):
        for prefix in prefixes:
            wanted |= pc.and_(edition, pc.starts_with(diagnoses["code"], prefix)).fill_null(False).to_numpy()
    return diagnoses.filter(pa.array(wanted))


def coded_spells(spells: Spells, stays: ArrowTable, diagnoses: ArrowTable) -> Bools:
    """Return whether each spell meets a stay with one of these diagnoses. One that names no stay goes by its time."""
    periods = stays.select(["patient", "stay", "time", "end"]).rename_columns({"time": "start"})
    coded = diagnoses.select(["patient", "stay", "time"]).join(periods, ["patient", "stay"])
    starts = pc.coalesce(coded["start"], coded["time"])
    ends = pc.coalesce(coded["end"], pc.max_element_wise(starts, coded["time"]))
    return spells.overlapping(coded["patient"].to_numpy(), starts.to_numpy(), ends.to_numpy())
