"""The queries that grow boosted trees."""

import math
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field

from fedward_shared.arrays import WireInts
from fedward_shared.options import Share
from fedward_shared.query import Count, ModelQuery, Part, PatientRows, Wire
from fedward_shared.trees.tree import Ensemble, Splits, Tree

# Under `guarded`, a patient's gradients in one tree add up to at most this many times the noise.
PATIENT_CAP = 2.0
_COARSEST_SCALE = 2**6


class Units(Wire):
    """How gradients and Hessians become integers, fixed from pooled counts before any is summed."""

    rows: Annotated[int, Field(ge=1)]
    patient_rows: PatientRows
    largest_hessian: Annotated[float, Field(ge=0.25, le=0.5)]
    scale: Annotated[int, Field(ge=_COARSEST_SCALE, le=2**20)]  # Stands for a gradient of 1, and for one patient.
    narrow: bool

    @classmethod
    def of(cls, rows: int, patient_rows: float, outcomes: int) -> Self:
        # Half of a 32-bit range is for the rows, whose gradients are at most 1, and half is for the noise.
        scale = 2 ** math.floor(math.log2(2**30 / max(rows + 1, 1024 * patient_rows)))
        return cls(
            rows=rows,
            patient_rows=patient_rows,
            largest_hessian=0.25 if outcomes == 1 else 0.5,  # XGBoost's is p(1 - p), and twice that under softmax.
            scale=scale if scale >= _COARSEST_SCALE else 2**12,
            narrow=scale >= _COARSEST_SCALE,
        )


class StartBoosting(ModelQuery):
    """Start from this model, which has no trees yet unless the run is being resumed."""

    type: Literal["start-boosting"] = "start-boosting"
    lasting: ClassVar[bool] = True
    brings_model: ClassVar[bool] = True
    ensemble: Ensemble
    split: Literal["train", "development"]
    row_sample: Share
    small_gradient: Annotated[float, Field(ge=0, le=0.25)]


class AddTrees(ModelQuery):
    """A finished round: a tree for each outcome."""

    type: Literal["add-trees"] = "add-trees"
    lasting: ClassVar[bool] = True
    trees: tuple[Tree, ...]


class GrowLevel(ModelQuery):
    """Sums for the newest nodes of the tree that is growing for one outcome.

    The answer holds patients, gradients and Hessians, in that order. Patients are counted in each of `nodes`.
    The other two are summed in each of `nodes`, and then in each of the `cells` of each of `histograms`:
    feature after feature in the order of `features`, the missing bin first.
    """

    type: Literal["grow-level"] = "grow-level"
    outcome: Count
    units: Units
    features: WireInts
    cells: Count
    splits: Splits
    nodes: WireInts
    histograms: WireInts

    def parts(self) -> tuple[Part, ...]:
        sums, scale = len(self.nodes) + len(self.histograms) * self.cells, self.units.scale
        noise = scale * self.units.patient_rows
        return Part(len(self.nodes), scale), Part(sums, noise), Part(sums, noise * self.units.largest_hessian)

    @property
    def narrow(self) -> bool:
        return self.units.narrow

    def limit(self, sites: int, site_rows: int) -> int:
        if not self.narrow:
            return super().limit(sites, site_rows)
        return (2**30 - 1) * min(site_rows, self.units.rows) // self.units.rows + 2**30 // sites
