"""Risks for a site's own cases. They stay at the site."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fedward_client.case_table import CaseTable
from fedward_client.tables.cells import as_text
from fedward_shared.files import replacing
from fedward_shared.model_folder import Model

_ROWS_A_THREAD = 50_000
# A spreadsheet would run a cell that starts like this as a formula, unless it is a plain number.
_FORMULA, _NUMBER = r"^[=+\-@]", r"^[+-]?\d+(\.\d+)?$"


def predict(model: Model, cases: CaseTable) -> Any:
    """Return an Arrow table with a row a case, in their order. Without ids, `patient` counts the rows."""
    threshold = model.description.threshold
    rows = np.arange(cases.matrix.shape[1], dtype=np.uint32)
    threads = min(os.cpu_count() or 1, 1 + len(rows) // _ROWS_A_THREAD)
    with ThreadPoolExecutor(threads) as pool:
        parts = pool.map(lambda part: model.fitted.risks(cases.matrix, part), np.array_split(rows, threads))
        risks = np.hstack(list(parts))
    columns = {"patient": rows.astype(np.int64) + 1 if cases.ids is None else cases.ids}
    if cases.ids is not None and not pa.types.is_integer(cases.ids.type):
        columns["patient"] = as_text(cases.ids)
    if cases.times is not None:
        columns["time"] = cases.times.astype("datetime64[s]")
    columns |= dict(zip(_risk_names(model), risks, strict=True))
    if threshold is not None:
        columns["alarm"] = (risks[0] >= threshold).astype(np.int8)
    return pa.table(columns)


def _risk_names(model: Model) -> list[str]:
    return [f"risk_{name}" for name in model.description.risk_names] or ["risk"]


def holds_predictions(path: Path, model: Model) -> bool:
    """Whether the file has just the columns that such a model's predictions have."""
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as file:
        names = file.readline(100_000).strip().split(",")
    return [name for name in names if name not in ("time", "alarm")] == ["patient", *_risk_names(model)]


def write_predictions(predictions: Any, path: Path) -> None:
    patients = as_text(predictions["patient"])
    formula = pc.and_not(pc.match_substring_regex(patients, _FORMULA), pc.match_substring_regex(patients, _NUMBER))
    if pc.any(formula).as_py():
        quoted = pc.if_else(formula, pc.utf8_replace_slice(patients, 0, 0, "'"), patients)
        predictions = predictions.set_column(0, "patient", quoted)
    plain = not any(mark in name for name in predictions.column_names for mark in ',"\r\n')
    with replacing(path) as new:
        pyarrow.csv.write_csv(predictions, new, pyarrow.csv.WriteOptions(quoting_header="none" if plain else "needed"))
