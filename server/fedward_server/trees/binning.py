"""Bin edges that all sites share."""

import math
from typing import NamedTuple

import numpy as np

from fedward_server.distributions import Cells, choose_cuts, find_cells
from fedward_server.steps import Step, ask
from fedward_shared.arrays import Doubles, Floats
from fedward_shared.cells import COUNT_SCALE, FeatureCells, FeatureLevels, TellMedians, from_keys
from fedward_shared.census import Census
from fedward_shared.study import Study
from fedward_shared.table import MAX_BINS
from fedward_shared.trees.tree import Binning
from fedward_shared.trees.xgboost_format import category_edges

_SAMPLE_PATIENTS = 50_000
_CELLS_PER_BIN = 16


class Spread(NamedTuple):
    """How one feature's values lie. `levels` counts the patients who lack it, then those at each of its levels."""

    cells: Cells
    levels: Doubles

    @property
    def median(self) -> float:
        middle = np.searchsorted(self.cells.counts.cumsum(), self.cells.counts.sum() / 2)
        return float(from_keys(self.cells.starts)[middle]) if len(self.cells.counts) else 0


def survey_features(study: Study, census: Census, bins: int) -> Step[list[Spread]]:
    """Asked once for all models, finely enough for the one with the most bins. The sites hear the medians."""
    share, features = min(1, _SAMPLE_PATIENTS / census.patients), study.layout.features
    ends = np.cumsum([feature.levels + 1 for feature in features.values()])
    levels = yield from ask(FeatureLevels(split=census.split, share=share, levels=int(ends[-1])))
    columns = yield from find_cells(
        lambda starts, width: FeatureCells(split=census.split, share=share, starts=starts, width=width),
        columns=len(features),
        resolution=_CELLS_PER_BIN * bins,
        fewest=max(study.min_patients, 2),
        noise=study.privacy == "guarded",
    )
    spreads = [Spread(*pair) for pair in zip(columns, np.split(levels / COUNT_SCALE, ends[:-1]), strict=True)]
    measured = study.task.measurements if study.task else features
    told = [
        j
        for j, (name, feature) in enumerate(features.items())
        if name in measured and feature.kind == "number" and spreads[j].levels[1] >= 2 * study.min_patients
    ]
    medians = np.array([spreads[j].median for j in told], np.float32)
    yield from ask(TellMedians(split=census.split, share=share, columns=np.array(told, np.int64), medians=medians))
    return spreads


def choose_bins(study: Study, spreads: list[Spread], bins: int) -> Binning:
    """No bin is left with a few patients: it is in every tree's root, where averaging would take the noise off them."""
    all_edges, all_merged = [], {}
    for j, (feature, spread) in enumerate(zip(study.layout.features.values(), spreads, strict=True)):
        thin = np.flatnonzero(spread.levels < study.min_patients).tolist()
        if feature.categories:
            edges, usual = category_edges(feature), int(np.argmax(spread.levels[1:])) + 1
        else:
            edges = _edges(spread.cells, min(bins, MAX_BINS), study.min_patients)
            usual = int(np.searchsorted(edges, spread.median, side="right")) + 1
        all_edges.append(edges)
        if spread.levels[1:].max() < study.min_patients:
            all_merged[j] = dict.fromkeys(range(1, len(edges) + 2), 0)
        elif thin:
            all_merged[j] = dict.fromkeys(thin, usual)
    return Binning(edges=tuple(all_edges), merged=all_merged)


def _edges(cells: Cells, bins: int, fewest: int) -> Floats:
    cuts = choose_cuts(cells.counts, bins, fewest)
    gaps = zip(from_keys(cells.ends[cuts - 1] - 1).tolist(), from_keys(cells.starts[cuts]).tolist(), strict=True)
    # Noise can fill a cell among the keys of infinities and NaNs.
    return np.unique(np.array([_between(*gap) for gap in gaps if math.isfinite(sum(gap))], np.float32))


def _between(below: float, above: float) -> float:
    """Return a float32 over `below` and at most `above`, midway so that a last digit cannot change a value's bin."""
    middle = float(np.float32((below + above) / 2))
    return middle if middle > below else above
