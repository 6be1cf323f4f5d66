"""A model's folder, which holds all that prediction needs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel

from fedward_shared.documents import Format, Section
from fedward_shared.errors import FedwardError
from fedward_shared.table import Table
from fedward_shared.trees.predictor import Margins
from fedward_shared.trees.tree import Ensemble
from fedward_shared.trees.xgboost_format import read_xgboost

DESCRIPTION, TREES, RESULTS, MODELS = "model.yaml", "model.json", "results.json", "models"


class Description(Section):
    format: Format = 1
    kind: Literal["boosted-trees"] = "boosted-trees"
    table: Table


class _Choice(BaseModel, defer_build=True):
    chosen: str


@dataclass(frozen=True)
class Model:
    table: Table
    ensemble: Ensemble


def write_model(folder: Path, table: Table, trees_json: str) -> None:
    folder.mkdir(parents=True)
    (folder / DESCRIPTION).write_text(Description(table=table).to_yaml(), encoding="utf-8")
    (folder / TREES).write_text(trees_json, encoding="utf-8")


def read_model(path: Path) -> Model:
    """Read a model's folder, or the chosen model of a run's folder."""
    folder = path.parent if path.name == TREES else path
    try:
        if (folder / RESULTS).is_file():
            folder = folder / MODELS / _Choice.model_validate_json((folder / RESULTS).read_bytes()).chosen
        if not ((folder / DESCRIPTION).is_file() and (folder / TREES).is_file()):
            raise FedwardError(f"{path}: there is no model here. Give a run's folder, or a folder under its {MODELS}/.")
        table = Description.read(folder / DESCRIPTION).table
        ensemble = read_xgboost((folder / TREES).read_bytes(), table)
        Margins(ensemble, np.empty((len(table.features), 0), np.float32), np.empty(0, np.uint32))  # checks each tree
    except (ValueError, LookupError, TypeError, ArithmeticError):
        raise FedwardError(f"{folder}: the model is damaged or was changed. Copy it from its run again.") from None
    return Model(table, ensemble)
