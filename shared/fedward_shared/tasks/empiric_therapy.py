"""The options of `empiric-therapy`: which first antibiotic do physicians choose in sepsis?"""

from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from fedward_shared.documents import Some
from fedward_shared.table import MAX_CLASSES, Table, Text
from fedward_shared.tasks.base import BaseTask
from fedward_shared.vocabulary.drugs import DRUGS, drug_code

# The paper pooled the foci that it saw under 50 times, which left these.
FOCUS = ("lungs", "urogenital", "gastrointestinal", "prosthesis", "skin", "bile", "brain", "bone", "other", "unknown")


def regimen_name(drugs: Iterable[str]) -> str:
    """Return the name of the class of these WHONET codes."""
    return "+".join(sorted({DRUGS[drug].name for drug in drugs}))


def regimen_drugs(text: str) -> list[str]:
    """Return the WHONET codes of drugs that are named in any spelling, and joined by `+`."""
    parts = [text] if drug_code(text) else text.split("+")
    if unknown := [part.strip() for part in parts if not drug_code(part)]:
        raise ValueError(f"'{unknown[0]}' is not a drug that Fedward knows. Write names or WHONET codes, as in MEM+VAN")
    return list(filter(None, map(drug_code, parts)))


Regimen = Annotated[Text, AfterValidator(lambda text: regimen_name(regimen_drugs(text)))]


class EmpiricTherapy(BaseTask):
    """Until the consortium's common `classes` are settled, there are only those of the paper's first step."""

    case_tables = ("stays", "prescriptions")

    name: Literal["empiric-therapy"] = "empiric-therapy"
    second_label: None = None
    variant: Literal["cross-sectional", "time-series"] = "cross-sectional"
    cohort: Literal["suspected", "coded"] = "suspected"
    classes: Annotated[Some[Regimen], Field(max_length=MAX_CLASSES - 1)] | None = None
    min_age_years: Annotated[int, Field(ge=0, le=120)] = 18
    free_days: Annotated[int, Field(ge=1, le=365)] = 5

    @model_validator(mode="before")
    @classmethod
    def _with_series(cls, data: Any) -> Any:
        """The series are of the same measurements. A value holds for 24 hours, as in the paper, but only forwards."""
        if not isinstance(data, dict) or data.get("variant") != "time-series" or "features" in data:
            return data
        usual, steps = (
            cls.model_validate({}).features,
            {"step": "4h", "steps": 6, "take": "last", "carry": "24h", "mask": False},
        )
        return data | {"features": [*usual.entries, {"sequence": list(usual.measurements.values())} | steps]}

    @property
    def default_models(self) -> dict[str, dict[str, Any]]:
        """They are tuned in each run, so they suit any features."""
        return super(EmpiricTherapy, self.model_validate({})).default_models

    @cached_property
    def layout(self) -> Table:
        features = self.features.columns | {"focus": FOCUS}
        columns = {"patient": "patient", "time": "time", "label": "regimen", "features": features}
        return Table.model_validate(columns | {"classes": (*(self.classes or [regimen_name(["TZP"])]), "other")})
