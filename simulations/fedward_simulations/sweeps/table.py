"""The tidy table: a row for each cell, outcome and arm, and for each site that trains alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from fedward_simulations.sweeps.cells import Cell
from fedward_simulations.sweeps.rows import CellResults, Figures, Skew

NO_PRIVACY = "none"
_DECIMALS = 6
_TEXTS = ("heterogeneity", "model", "outcome", "arm", "privacy", "site", "most_skewed_feature", "note", "problem")
_COUNTS = ("sites", "seed", "exchanges", "bytes_per_site")


def tabulate(cells: Sequence[Cell], results: Mapping[str, CellResults]) -> pd.DataFrame:
    rows: list[dict[str, Any]] = []
    for cell in cells:
        found = results[cell.key]
        place = {"heterogeneity": cell.heterogeneity, "sites": cell.sites, "model": cell.model, "seed": cell.study.seed}
        for figures in found.figures:
            skew = dict(own.measured) if (own := found.differences.get(figures.outcome or "")) else {}
            rows.append(place | dict(figures) | {"privacy": figures.privacy or NO_PRIVACY} | skew)
    *measures, note, problem = Figures.model_fields
    columns = ["heterogeneity", "sites", "model", "seed", *measures, *Skew.model_fields, note, problem]
    types = {name: "str" if name in _TEXTS else "Int64" if name in _COUNTS else "float64" for name in columns}
    return pd.DataFrame(rows, columns=columns).astype(types).round(_DECIMALS)
