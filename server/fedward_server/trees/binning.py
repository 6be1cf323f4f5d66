"""Bin edges that all sites share."""

import math

import numpy as np

from fedward_server.distributions import Cells, choose_cuts, find_cells
from fedward_server.steps import Step, ask
from fedward_shared.arrays import Floats
from fedward_shared.cells import FeatureCells, TellMedians, from_keys
from fedward_shared.census import Census
from fedward_shared.study import Study
from fedward_shared.table import MAX_BINS
from fedward_shared.trees.xgboost_format import category_edges

_SAMPLE_PATIENTS = 50_000
_CELLS_PER_BIN = 16


def feature_cells(study: Study, census: Census, bins: int) -> Step[list[Cells]]:
    """Asked once for all models, finely enough for the one with the most bins. The sites hear the medians."""
    share = min(1, _SAMPLE_PATIENTS / census.patients)
    columns = yield from find_cells(
        lambda starts, width: FeatureCells(split=census.split, share=share, starts=starts, width=width),
        columns=len(study.layout.features),
        resolution=_CELLS_PER_BIN * bins,
        fewest=max(study.min_patients, 2),
        noise=study.privacy == "guarded",
    )
    measured = study.task.measurements if study.task else study.layout.features
    medians = {
        j: from_keys(cells.starts)[np.searchsorted(cells.counts.cumsum(), cells.counts.sum() / 2)]
        for j, ((name, feature), cells) in enumerate(zip(study.layout.features.items(), columns, strict=True))
        if name in measured and feature.kind == "number" and cells.counts.sum() >= 2 * study.min_patients
    }
    told = {"columns": np.array(list(medians), np.int64), "medians": np.array(list(medians.values()), np.float32)}
    yield from ask(TellMedians.model_validate({"split": census.split, "share": share, **told}))
    return columns


def bin_edges(study: Study, columns: list[Cells], bins: int) -> tuple[Floats, ...]:
    return tuple(
        category_edges(feature) if feature.categories else _edges(cells, min(bins, MAX_BINS), study.min_patients)
        for feature, cells in zip(study.layout.features.values(), columns, strict=True)
    )


def _edges(cells: Cells, bins: int, fewest: int) -> Floats:
    cuts = choose_cuts(cells.counts, bins, fewest)
    gaps = zip(from_keys(cells.ends[cuts - 1] - 1).tolist(), from_keys(cells.starts[cuts]).tolist(), strict=True)
    # Noise can fill a cell among the keys of infinities and NaNs.
    return np.unique(np.array([_between(*gap) for gap in gaps if math.isfinite(sum(gap))], np.float32))


def _between(below: float, above: float) -> float:
    """Return a float32 over `below` and at most `above`, midway so that a last digit cannot change a value's bin."""
    middle = float(np.float32((below + above) / 2))
    return middle if middle > below else above
