"""The options of `bloodstream-infection`: will this blood culture grow a pathogen?"""

from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field

from fedward_shared.documents import Some
from fedward_shared.features.entries import STAY_KINDS, StayKind
from fedward_shared.table import Table
from fedward_shared.tasks.base import BaseTask


class BloodstreamInfection(BaseTask):
    case_tables = ("cultures", "stays")

    name: Literal["bloodstream-infection"] = "bloodstream-infection"
    second_label: None = None
    episode_hours: Annotated[int, Field(ge=1, le=24 * 30)] = 24
    min_age_years: Annotated[int, Field(ge=0, le=120)] = 18
    stays: Some[StayKind] = STAY_KINDS
    sensitivity: Annotated[float, Field(gt=0, le=1)] = 0.95  # At which the report counts the cultures spared.

    @cached_property
    def layout(self) -> Table:
        labels = {"label": "blood_culture", "positive": "pathogen", "negative": "no pathogen"}
        return Table(patient="patient", time="time", features=self.features.columns, **labels)
