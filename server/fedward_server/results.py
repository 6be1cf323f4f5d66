"""What a run produces. `Results` is results.json."""

from collections.abc import Callable
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from fedward_server.antibiogram import Antibiogram
from fedward_shared.differential.guarantee import Privacy
from fedward_shared.model_folder import Model
from fedward_shared.query import Split
from fedward_shared.study import Study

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


class Examined(Record):
    """Figures of several models on the same patients, each by the model's name."""

    test: dict[str, Evaluation] = {}
    alarms: dict[str, AlarmFigures] = {}


class Setting(Record):
    """A point of a tuning grid, with the study's metric there."""

    options: dict[str, Any]
    score: float


class ModelResults(Record):
    """`validation_score` is the study's metric on the patients by whom the model was chosen."""

    kind: str
    options: dict[str, Any] = {}
    facts: dict[str, Any] = {}
    tuning: list[Setting] = []
    validation_score: float | None = None
    test: Evaluation | None = None
    cross_validation: list[Evaluation] = []
    held_out: dict[str, Evaluation] = {}
    alarms: AlarmFigures | None = None
    may_have_seen_test: bool = False


class SplitCounts(Record):
    patients: int
    rows: int
    class_rows: dict[str, int]


class Traffic(Record):
    exchanges: int
    bytes_per_site: int


class Findings(Record):
    """What a study found. With several outcomes, each has findings of its own, and `models` sums them up."""

    splits: dict[Split, SplitCounts]
    chosen: str
    models: dict[str, ModelResults]
    left_out: dict[str, str] = {}
    agreement: Agreement | None = None
    antibiogram: Antibiogram | None = None
    by_outcome: dict[str, "Findings"] = {}


class Results(Findings):
    """`without` names, for each site that was held out, the saved model that never saw it."""

    format: Literal[1] = 1
    fedward: str
    study: str
    privacy: Privacy
    sites: list[str]
    without: dict[str, str]
    baselines: dict[str, ModelResults]
    traffic: Traffic


class Outcome(Findings):
    """A finished study. `study` has every option filled in. `without` has, by site, each model that never saw it."""

    study: Study
    saved: dict[str, Model]
    without: dict[str, dict[str, Model]]
