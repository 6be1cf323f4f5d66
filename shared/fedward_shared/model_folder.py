"""A model's folder, which holds all that prediction needs."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, Field

from fedward_shared.errors import FedwardError
from fedward_shared.study import Period, Question
from fedward_shared.trees.predictor import Margins
from fedward_shared.trees.tree import Ensemble
from fedward_shared.trees.xgboost_format import read_xgboost

DESCRIPTION, TREES, RESULTS, MODELS = "model.yaml", "model.json", "results.json", "models"


class Description(Question):
    """model.yaml. A risk at or over `threshold` is an alarm. The last three keys say which cases it learned from."""

    kind: Literal["boosted-trees"] = "boosted-trees"
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    seed: int
    test_fraction: float
    period: Period | None = None


class Model(BaseModel, defer_build=True, frozen=True):
    description: Description
    trees_json: str

    @cached_property
    def ensemble(self) -> Ensemble:
        return read_xgboost(self.trees_json, self.description.layout)


class _Choice(BaseModel, defer_build=True):
    chosen: str


def write_model(folder: Path, model: Model) -> None:
    folder.mkdir(parents=True)
    (folder / DESCRIPTION).write_text(model.description.to_yaml(), encoding="utf-8")
    (folder / TREES).write_text(model.trees_json, encoding="utf-8")


def read_model(path: Path) -> Model:
    """Read a model's folder, or the chosen model of a run's folder."""
    folder = path.parent if path.name == TREES else path
    try:
        if (folder / RESULTS).is_file():
            folder = folder / MODELS / _Choice.model_validate_json((folder / RESULTS).read_bytes()).chosen
        if not ((folder / DESCRIPTION).is_file() and (folder / TREES).is_file()):
            raise FedwardError(f"{path}: there is no model here. Give a run's folder, or a folder under its {MODELS}/.")
        description = Description.read(folder / DESCRIPTION)
        model = Model(description=description, trees_json=(folder / TREES).read_text(encoding="utf-8"))
        no_rows = np.empty((len(description.layout.features), 0), np.float32)
        Margins(model.ensemble, no_rows, np.empty(0, np.uint32))  # This checks each tree.
    except (ValueError, LookupError, TypeError, ArithmeticError):
        raise FedwardError(f"{folder}: the model is damaged or was changed. Copy it from its run again.") from None
    return model
