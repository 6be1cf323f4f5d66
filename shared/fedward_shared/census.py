"""How many patients and rows there are. Every scale and default comes from these pooled counts."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fedward_shared.arrays import Doubles, Ints
from fedward_shared.query import Part, Query, Split
from fedward_shared.table import MAX_CLASSES


class CountPatients(Query):
    """The number of patients in a split, asked first so that nothing else is asked of one that is too small."""

    type: Literal["count-patients"] = "count-patients"
    split: Split

    def parts(self) -> tuple[Part, ...]:
        return (Part(1),)


class CountClasses(Query):
    """For each class: its rows, the patients who have such a row, and the sum of their squared row counts."""

    type: Literal["count-classes"] = "count-classes"
    split: Split
    classes: Annotated[int, Field(ge=2, le=MAX_CLASSES)]

    def parts(self) -> tuple[Part, ...]:
        return (Part(3 * self.classes),)


class CountAgreement(Query):
    """The rows that the task's second label calls positive, and those that both labels do."""

    type: Literal["count-agreement"] = "count-agreement"
    split: Split

    def parts(self) -> tuple[Part, ...]:
        return (Part(2),)


@dataclass(frozen=True)
class Census:
    """Pooled counts of one split. The arrays have one entry a class."""

    split: Split
    patients: int
    class_rows: Ints
    class_patients: Ints
    class_squares: Ints

    @property
    def rows(self) -> int:
        return int(self.class_rows.sum())

    @property
    def patient_rows(self) -> Doubles:
        """How many rows of a class the patient behind a random row of it has: a mean that long stays pull up."""
        return np.maximum(self.class_squares / np.maximum(self.class_rows, 1), 1)
