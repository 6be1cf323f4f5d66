"""What a run produces. `Results` is results.json."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict

from fedward_shared.model_folder import Model
from fedward_shared.query import Split
from fedward_shared.study import Privacy, Study

# Called with a stage's name, the work done and the work in all.
Progress = Callable[[str, int, int], None]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)


class CalibrationGroup(Record):
    rows: int
    mean_risk: float
    observed_rate: float


class OutcomeFigures(Record):
    auroc: float
    auroc_interval: tuple[float, float]
    auprc: float
    brier: float
    mean_risk: float
    observed_rate: float
    roc: list[tuple[float, float]]
    calibration: list[CalibrationGroup]


class Evaluation(Record):
    """`auroc` is the mean over `outcomes`. An outcome is None where a class has too few patients to measure it."""

    auroc: float | None
    log_loss: float
    outcomes: dict[str, OutcomeFigures | None]


class AlarmFigures(Record):
    """On test patients. `utility` is 1 for the best possible alarms and 0 for none."""

    threshold: float
    utility: float
    sensitivity: float
    specificity: float
    accuracy: float
    f1: float


class Agreement(Record):
    """Cohen's kappa between the label and a second one, over all patients. None if neither ever varies."""

    second_label: str
    kappa: float | None


class ModelResults(Record):
    trees: int
    validation_log_loss: float | None = None
    test: Evaluation | None
    alarms: AlarmFigures | None = None
    may_have_seen_test: bool = False


class SplitCounts(Record):
    patients: int
    rows: int
    class_rows: dict[str, int]


class Traffic(Record):
    exchanges: int
    bytes_per_site: int


class Results(Record):
    format: Literal[1] = 1
    fedward: str
    study: str
    privacy: Privacy
    sites: list[str]
    splits: dict[Split, SplitCounts]
    chosen: str
    models: dict[str, ModelResults]
    baselines: dict[str, ModelResults]
    agreement: Agreement | None
    traffic: Traffic


@dataclass(frozen=True)
class Outcome:
    """A finished study. `study` has every option filled in."""

    study: Study
    splits: dict[Split, SplitCounts]
    chosen: str
    models: dict[str, ModelResults]
    saved: dict[str, Model]
    agreement: Agreement | None

    @property
    def model_files(self) -> dict[str, str]:
        return {name: model.trees_json for name, model in self.saved.items()}
