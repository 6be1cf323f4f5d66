"""The options of `own-cases`: a new question, for which each site lists the patients, times and labels itself."""

from functools import cached_property
from typing import Literal, Self

from pydantic import model_validator

from fedward_shared.errors import FedwardError
from fedward_shared.table import Table, Text, Texts
from fedward_shared.tasks.base import BaseTask


class OwnCases(BaseTask):
    """`positive`, `negative` and `classes` are as in a `table` study. Without any, the labels are 1 and 0."""

    label_tables = ("cases",)

    name: Literal["own-cases"] = "own-cases"
    second_label: None = None
    positive: Text | None = None
    negative: Text | None = None
    classes: Texts | None = None

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        try:
            _ = self.layout
        except FedwardError as error:
            raise ValueError(" ".join(error.problems)) from None
        return self

    @cached_property
    def layout(self) -> Table:
        labels = self.model_dump(include={"positive", "negative", "classes"}, exclude_none=True)
        columns = {"patient": "patient", "time": "time", "label": "label", "features": self.features.columns}
        return Table.parse(columns | (labels or {"positive": "1", "negative": "0"}), "")
