"""Weight for age as a z-score, by Cole's LMS method (Eur J Clin Nutr 1990;44:45), from the tables that a site names."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fedward_client.tables.reader import TableReader
from fedward_shared.arrays import Doubles
from fedward_shared.errors import FedwardError, Problems
from fedward_shared.table import Table

# The columns of the CDC's files, where 1 is male.
_LAYOUT = {"Sex": ["1", "2"], "Agemos": "number", "L": "number", "M": "number", "S": "number"}


def weight_for_age(tables: Sequence[Path], kilograms: Doubles, months: Doubles, female: Doubles) -> Doubles:
    """`female` is 1, 0 or NaN. Where tables overlap, the one for older children holds. Beyond them all, it is NaN."""
    curves = sorted((curve for path in tables for curve in _read(path)), key=lambda curve: curve[1, 0])
    scores = np.full(len(months), np.nan)
    for sex, ages, *parameters in curves:
        rows = (female == sex[0]) & (months >= ages[0]) & (months <= ages[-1])
        power, median, spread = (np.interp(months[rows], ages, values) for values in parameters)
        logged = np.log(kilograms[rows] / median)
        scores[rows] = np.divide(np.expm1(power * logged), power, out=logged, where=power != 0) / spread
    return scores


def _read(path: Path) -> list[Doubles]:
    """Return, for each sex in the file, the columns of `_LAYOUT` in order of age."""
    reader = TableReader(path, Table.model_validate({"label": "z", "positive": "z", "features": _LAYOUT}))
    with Problems.raised_at(str(path)):
        if absent := [name for name in _LAYOUT if reader.sheet.find(name) is None]:
            raise FedwardError(f"there is no column {', '.join(absent)}. A growth table has {', '.join(_LAYOUT)}.")
        matrix = reader.matrix().astype(np.float64)
        if not matrix.size:
            raise FedwardError("the growth table has no rows. Save it again.")
        wrong = np.asarray(np.isnan(matrix).any(axis=0) | (matrix[3:] <= 0).any(axis=0))
        if wrong.any():
            raise FedwardError(f"{reader.sheet.locate(wrong)}: a cell is empty, or M or S is not above 0. Correct it.")
        matrix = np.unique(matrix, axis=1)
        if (np.diff(matrix[:2]) == 0).all(axis=0).any():
            raise FedwardError("one sex and age has two different rows. Put each table in a file of its own.")
    return [matrix[:, matrix[0] == sex] for sex in np.unique(matrix[0])]
