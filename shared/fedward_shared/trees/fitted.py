"""Trained trees."""

from typing import Any, Literal

from fedward_shared.arrays import Floats, Rows
from fedward_shared.fitted import Fitted
from fedward_shared.table import Table
from fedward_shared.trees.predictor import Margins
from fedward_shared.trees.tree import Ensemble
from fedward_shared.trees.xgboost_format import NodeStatistics, write_xgboost


class Boosted(Fitted):
    """`statistics` has an entry a tree, round after round."""

    type: Literal["boosted"] = "boosted"
    ensemble: Ensemble
    statistics: tuple[NodeStatistics, ...] = ()

    def risks(self, matrix: Floats, rows: Rows) -> Floats:
        return Margins(self.ensemble, matrix, rows).risks()

    def facts(self, layout: Table) -> dict[str, Any]:
        return {"trees": len(self.ensemble.rounds)}

    def exports(self, layout: Table) -> dict[str, str]:
        return {"model.json": write_xgboost(self.ensemble, self.statistics, layout)}
