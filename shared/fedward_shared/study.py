"""The study file: what is predicted from what, by which models, under which privacy."""

import hashlib
from functools import cached_property
from typing import Annotated, Literal, Self, cast

from pydantic import AfterValidator, Field, model_validator

from fedward_shared.documents import Format, Section
from fedward_shared.table import MAX_BINS, Table, Text, Texts, repeats
from fedward_shared.tasks import Task

MAX_DEPTH = 12

Share = Annotated[float, Field(gt=0, le=1)]
Privacy = Literal["guarded", "exact"]


def _folder_name(name: str) -> str:
    if not (name.replace("-", "").replace("_", "").isalnum() and len(name) <= 64):
        raise ValueError("a model's name becomes a folder: use up to 64 letters, digits, - and _")
    return name


class BoostedTrees(Section):
    """Options of gradient-boosted trees. One that is left out is chosen from the size of the data."""

    kind: Literal["boosted-trees"]
    trees: Annotated[int, Field(ge=1, le=10_000)] | None = None
    early_stopping: Annotated[int, Field(ge=0)] | None = None
    depth: Annotated[int, Field(ge=1, le=MAX_DEPTH)] | None = None
    learning_rate: Share | None = None
    bins: Annotated[int, Field(ge=2, le=MAX_BINS + 1)] | None = None
    l2: Annotated[float, Field(ge=0)] | None = None
    min_child_weight: Annotated[float, Field(ge=0)] | None = None
    row_sample: Share | None = None
    column_sample: Share | None = None
    small_gradient: Annotated[float, Field(ge=0, le=0.25)] | None = None


class Validation(Section):
    """Shares of all patients. Validation patients are set aside only if a choice depends on them."""

    test_fraction: Annotated[float, Field(ge=0, lt=1)] = 0.2
    validation_fraction: Annotated[float, Field(ge=0, lt=1)] = 0.1

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.test_fraction + self.validation_fraction >= 1:
            raise ValueError("test_fraction and validation_fraction leave no patients to train on. Lower one")
        return self


class Study(Section):
    """Everything that the sites and the coordinator agree on before a run."""

    format: Format = 1
    name: Text = "study"
    table: Table | None = None
    task: Task | None = None
    sites: Annotated[Texts, Field(min_length=1)] | None = None
    models: Annotated[dict[Annotated[Text, AfterValidator(_folder_name)], BoostedTrees], Field(min_length=1)] = Field(
        default_factory=lambda: {"trees": BoostedTrees(kind="boosted-trees")}
    )
    validation: Validation = Field(default_factory=Validation)
    privacy: Privacy = "guarded"
    min_patients: Annotated[int, Field(ge=1)] = 10
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.table is None) == (self.task is None):
            raise ValueError("give either `table`, for a ready table, or `task`, for raw records")
        if repeats(name.casefold() for name in self.models):
            raise ValueError("two models' names differ only in letter case, as their folders could not. Rename one")
        return self

    @cached_property
    def layout(self) -> Table:
        """The columns of the cases: the study's own table, or the one that its task makes of the records."""
        return self.task.layout if self.task else cast(Table, self.table)

    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()
