"""The options of `antibiotic-review`: which prescriptions would an infection specialist stop or change today?"""

from functools import cached_property
from typing import Annotated, Literal

from pydantic import Field

from fedward_shared.table import Table
from fedward_shared.tasks.base import BaseTask
from fedward_shared.vocabulary.drugs import DRUGS, LONG_TERM
from fedward_shared.vocabulary.indications import INDICATIONS

EPISODE_GAP_HOURS = 36
DECISIONS = ("continue", "change", "stop")  # In the order of their codes in the cases' `decision`.

# The features of the prescription itself, which follow the schema's. Each is a number, or has these categories.
PRESCRIPTION_COLUMNS: dict[str, tuple[str, ...]] = {
    "drug_class": tuple(
        name for name in dict.fromkeys(drug.drug_class for drug in DRUGS.values()) if name != LONG_TERM
    ),
    "aware": ("access", "watch", "reserve"),
    "route": ("intravenous", "intramuscular", "oral"),
    "indication": tuple(group for group in INDICATIONS if group != "long_term"),
    "dose_grams": (),
    "doses_given": (),
    "hours_on_prescription": (),
    "hours_left": (),
    "hours_on_therapy": (),
    "prescriptions_in_episode": (),
    "drugs_in_combination": (),
    "isolate_result": ("none", "untested", "S", "I", "R"),
}


class AntibioticReview(BaseTask):
    case_tables = ("prescriptions",)
    label_tables = ("reviews",)

    name: Literal["antibiotic-review"] = "antibiotic-review"
    second_label: None = None
    min_age_years: Annotated[int, Field(ge=0, le=120)] = 18
    episode_gap_hours: Annotated[int, Field(ge=0, le=24 * 30)] = EPISODE_GAP_HOURS

    @cached_property
    def layout(self) -> Table:
        own = {name: categories or "number" for name, categories in PRESCRIPTION_COLUMNS.items()}
        columns = {"patient": "patient", "time": "time", "label": "decision", "features": self.features.columns | own}
        return Table.model_validate(columns | {"positive": "stop or change", "negative": "no change"})
