"""Risks for a site's own cases. They stay at the site."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fedward_client.tables.cells import as_text
from fedward_client.tables.reader import TableReader
from fedward_shared.errors import Problems
from fedward_shared.files import replacing
from fedward_shared.model_folder import Model
from fedward_shared.trees.predictor import Margins

_ROWS_A_THREAD = 50_000
# A spreadsheet would run a cell that starts like this as a formula, unless it is a plain number.
_FORMULA, _NUMBER = r"^[=+\-@]", r"^[+-]?\d+(\.\d+)?$"


def predict(model: Model, reader: TableReader) -> Any:
    """Return an Arrow table with a row a case, in the reader's order. Without ids, `patient` counts the rows."""
    table, rows = model.table, np.arange(reader.sheet.rows, dtype=np.uint32)
    matrix, threads = reader.matrix(), min(os.cpu_count() or 1, 1 + len(rows) // _ROWS_A_THREAD)
    with ThreadPoolExecutor(threads) as pool:
        parts = pool.map(lambda part: Margins(model.ensemble, matrix, part).risks(), np.array_split(rows, threads))
        risks = np.hstack(list(parts))
    if table.patient and reader.find(table.patient) is not None:
        with Problems.raised_at(f"column '{table.patient}'"):
            ids, stored = reader.ids(table.patient), reader.column(table.patient)
        patients = stored if pa.types.is_integer(stored.type) else ids
    else:
        patients = pa.array(rows.astype(np.int64) + 1)
    names = [f"risk_{name}" for name in table.classes] if table.classes else ["risk"]
    return pa.table([patients, *risks], names=["patient", *names])


def holds_predictions(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        first, *others = file.readline(100_000).replace(b'"', b"").strip().split(b",")
    return first == b"patient" and bool(others) and all(name.startswith(b"risk") for name in others)


def write_predictions(predictions: Any, path: Path) -> None:
    patients = as_text(predictions["patient"])
    formula = pc.and_not(pc.match_substring_regex(patients, _FORMULA), pc.match_substring_regex(patients, _NUMBER))
    if pc.any(formula).as_py():
        quoted = pc.if_else(formula, pc.utf8_replace_slice(patients, 0, 0, "'"), patients)
        predictions = predictions.set_column(0, "patient", quoted)
    plain = not any(mark in name for name in predictions.column_names for mark in ',"\r\n')
    with replacing(path) as new:
        pyarrow.csv.write_csv(predictions, new, pyarrow.csv.WriteOptions(quoting_header="none" if plain else "needed"))
