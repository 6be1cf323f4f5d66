"""Options that the study leaves out, chosen from pooled counts."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from fedward_shared.census import Census
from fedward_shared.options import Options
from fedward_shared.study import Study
from fedward_shared.trees.options import BoostedTrees


@dataclass(frozen=True)
class Settings:
    """`BoostedTrees` with nothing left out."""

    trees: int
    early_stopping: int
    depth: int
    learning_rate: float
    bins: int
    l2: float
    min_child_weight: float
    row_sample: float
    column_sample: float
    small_gradient: float


def patient_rows(census: Census) -> float:
    """The size of one patient's gradients: their rows of a class, each off by the share of the other classes."""
    return max(1.0, round(float(np.max(census.patient_rows * (1 - census.class_rows / census.rows))), 2))


def choose_settings(options: BoostedTrees, study: Study, census: Census) -> Settings:
    """`census` is that of the development split."""
    # What a model can learn is bounded by the patients outside the commonest class, however many rows there are.
    events = int(census.class_patients.sum() - census.class_patients[np.argmax(census.class_rows)])
    size = int(np.searchsorted([100, 400, 1_500, 10_000, 100_000], events))
    stops_early = (
        options.trees is None
        and "trees" not in (options.grid or {})
        and events * study.validation.validation_fraction >= 150
    )
    defaults = Settings(
        trees=1000 if stops_early else [150, 200, 300, 300, 300, 300][size],
        early_stopping=50 if stops_early else 0,
        depth=[3, 4, 5, 6, 7, 8][size],
        learning_rate=[0.04, 0.03, 0.03, 0.05, 0.1, 0.15][size],
        bins=[8, 16, 32, 32, 64, 128][size],
        l2=5 * patient_rows(census),
        min_child_weight=[1, 2, 2, 3, 3, 3][size] * patient_rows(census),
        row_sample=1,
        # A tree sees at least four features, or it could not find how they act together.
        column_sample=min(max([0.3, 0.3, 0.3, 0.4, 0.5, 0.5][size], 4 / len(study.layout.features)), 1),
        small_gradient=0.2 if census.rows >= 100_000 else 0,
    )
    return replace(defaults, **options.model_dump(exclude=set(Options.model_fields), exclude_none=True))


def settle_boosting(options: BoostedTrees, study: Study, census: Census) -> BoostedTrees:
    return options.model_copy(update=asdict(choose_settings(options, study, census)))
