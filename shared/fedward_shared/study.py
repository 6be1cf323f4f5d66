"""The study file: what is predicted from what, by which models, under which privacy."""

import hashlib
import re
from datetime import date
from functools import cached_property
from typing import Annotated, Any, Literal, Self, cast

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from fedward_shared.documents import Format, Section, repeats
from fedward_shared.table import MAX_BINS, Table, Text, Texts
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


class ExistingModel(Section):
    """A model to evaluate, not to train. Before a run, its `path` gives way to its hash."""

    kind: Literal["existing"]
    path: Text | None = None
    sha256: Text | None = None


_KINDS: dict[str, type[Section]] = {"boosted-trees": BoostedTrees, "existing": ExistingModel}


def _by_kind(options: Any) -> Any:
    if isinstance(options, Section):
        return options
    if not isinstance(options, dict) or str(options.get("kind")) not in _KINDS:
        raise ValueError(f"give a `kind`, one of: {', '.join(_KINDS)}")
    return _KINDS[options["kind"]].model_validate(options)


Models = dict[
    Annotated[Text, AfterValidator(_folder_name)], Annotated[BoostedTrees | ExistingModel, BeforeValidator(_by_kind)]
]


class Validation(Section):
    """Shares of all patients. Validation patients are set aside only if a choice depends on them."""

    test_fraction: Annotated[float, Field(ge=0, le=1)] = 0.2
    validation_fraction: Annotated[float, Field(ge=0, lt=1)] = 0.1


def _iso_date(day: Any) -> Any:
    if isinstance(day, date) or re.fullmatch(r"\d{4}-\d\d-\d\d", str(day)):
        return day
    raise ValueError("write a date as year-month-day, such as 2024-12-31")


class Period(Section):
    """The first and the last day, in UTC, of the cases that count."""

    start: Annotated[date, BeforeValidator(_iso_date)] | None = None
    end: Annotated[date, BeforeValidator(_iso_date)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.start and self.end and self.end < self.start:
            raise ValueError("the end is before the start. Swap them")
        return self


class Question(Section):
    """What is predicted from what: a ready `table`, or a `task` on raw records."""

    format: Format = 1
    name: Text = "study"
    table: Table | None = None
    task: Task | None = None

    @model_validator(mode="after")
    def _one_or_the_other(self) -> Self:
        if (self.table is None) == (self.task is None):
            raise ValueError("give either `table`, for a ready table, or `task`, for raw records")
        return self

    @cached_property
    def layout(self) -> Table:
        """The columns of the cases: the study's own table, or the one that its task makes of the records."""
        return self.task.layout if self.task else cast(Table, self.table)


def _default_models(given: dict[str, Any]) -> Models:
    models = given["task"].default_models if given.get("task") else {"trees": {"kind": "boosted-trees"}}
    return {name: _by_kind(options) for name, options in models.items()}


class Study(Question):
    """Everything that the sites and the coordinator agree on before a run."""

    sites: Annotated[Texts, Field(min_length=1)] | None = None
    period: Period | None = None
    models: Annotated[Models, Field(min_length=1)] = Field(default_factory=_default_models)
    validation: Validation = Field(default_factory=Validation)
    privacy: Privacy = "guarded"
    min_patients: Annotated[int, Field(ge=1)] = 10
    seed: Annotated[int, Field(ge=0, lt=2**63)] = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if repeats(name.casefold() for name in self.models):
            raise ValueError("two models' names differ only in letter case, as their folders could not. Rename one")
        if self.trains and self.validation.test_fraction + self.validation.validation_fraction >= 1:
            raise ValueError("test_fraction and validation_fraction leave no patients to train on. Lower one")
        if not self.trains and not self.validation.test_fraction:
            raise ValueError("with nothing to train, test_fraction must be above 0")
        if self.period and self.table and not self.table.time:
            raise ValueError("a `period` needs to know each row's time. Name that column as `time` under `table`")
        return self

    @property
    def trains(self) -> bool:
        return not all(isinstance(options, ExistingModel) for options in self.models.values())

    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()
