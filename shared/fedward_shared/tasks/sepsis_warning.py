"""The options of `sepsis-warning`: will this patient, now in hospital, have sepsis soon?"""

from functools import cached_property
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fedward_shared.documents import Section, Some
from fedward_shared.features import LABELS
from fedward_shared.features.entries import STAY_KINDS, CodePrefix, StayKind
from fedward_shared.features.tags import unknown
from fedward_shared.table import Table, Text
from fedward_shared.tasks.base import BaseTask
from fedward_shared.tasks.words import Words
from fedward_shared.vocabulary.concepts import CONCEPTS

Label = Literal["source", "sepsis-3", "qsofa", "icd-10"]
Hours = Annotated[int, Field(ge=1, le=24 * 365)]


class Codes(Section):
    """How the diagnoses that count as sepsis begin. The ICD-9-CM codes are those that correspond to A41."""

    icd_10: Some[CodePrefix] = ("A41",)
    icd_9: tuple[CodePrefix, ...] = ("0381", "0383", "0384", "0388", "0389")


class Completeness(Section):
    """A case is kept if this share of the concepts has a value from the hours before it."""

    concepts: Some[Text] = ("temperature", "glucose", "sbp", "dbp", "heart_rate", "respiratory_rate")
    share: Annotated[float, Field(gt=0, le=1)] = 0.5
    hours: Hours = 24


class SepsisWarning(BaseTask):
    name: Literal["sepsis-warning"] = "sepsis-warning"
    label: Literal["auto", Label] = "auto"
    second_label: Label | None = None
    every: Literal["hour", "day"] = "hour"
    horizon_hours: Hours = Field(default_factory=lambda given: 24 if given.get("every") == "day" else 6)
    after_onset: Literal["auto", "drop", "positive", "repeat"] = "auto"
    stays: Some[StayKind] = STAY_KINDS
    longest_stay_days: Annotated[int, Field(ge=1, le=3650)] = 365
    min_age_years: Annotated[int, Field(ge=0, le=120)] = 0
    complete: Completeness | None = None
    infection_words: Words = Field(default_factory=Words)
    codes: Codes = Field(default_factory=Codes)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.label == self.second_label:
            raise ValueError("`second_label` is the same as `label`. Choose another, or remove it")
        if self.horizon_hours < self.step_hours:
            raise ValueError("with a horizon under a day, daily cases would miss onsets. Raise `horizon_hours` to 24")
        measured = [name for name in CONCEPTS | self.concepts if name not in LABELS]
        for name in self.complete.concepts if self.complete else ():
            if name not in measured:
                raise ValueError(f"complete: {unknown(name, measured, 'a measurement', 'Correct it.')}")
        return self

    @property
    def step_hours(self) -> int:
        return 1 if self.every == "hour" else 24

    @cached_property
    def layout(self) -> Table:
        features = self.features.columns
        return Table(
            patient="patient", time="time", label="sepsis", positive="sepsis", negative="no sepsis", features=features
        )

    @property
    def has_utility(self) -> bool:
        """The utility is defined for hours around one onset."""
        return self.every == "hour" and self.label != "icd-10" and self.after_onset != "repeat"
