"""The site step for each query in the catalogue."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fedward_client import counts, evaluation, unit_check
from fedward_client.site import Site
from fedward_client.trees import boosting
from fedward_shared.alarms import AlarmSums, GainHistogram
from fedward_shared.arrays import Ints
from fedward_shared.cells import FeatureCells, FeatureLevels, TellMedians
from fedward_shared.census import CountAgreement, CountClasses, CountLabelSources, CountPatients, CountStays
from fedward_shared.query import Query
from fedward_shared.scores import AurocSpread, CurveSums, LogLoss, RiskCells, RiskHistogram, RiskSums
from fedward_shared.trees.queries import AddTrees, GrowLevel, StartBoosting, UseTrees

STEPS: dict[type[Query], Callable[[Site, Any], Ints | None]] = {
    CountPatients: counts.count_patients,
    CountClasses: counts.count_classes,
    CountStays: counts.count_stays,
    CountLabelSources: counts.count_label_sources,
    CountAgreement: counts.count_agreement,
    FeatureCells: counts.count_feature_cells,
    FeatureLevels: counts.count_feature_levels,
    TellMedians: unit_check.compare_medians,
    StartBoosting: boosting.start_boosting,
    GrowLevel: boosting.grow_level,
    AddTrees: boosting.add_trees,
    UseTrees: boosting.use_trees,
    LogLoss: evaluation.sum_log_loss,
    RiskSums: evaluation.sum_risks,
    RiskCells: evaluation.count_risk_cells,
    RiskHistogram: evaluation.count_risk_bands,
    CurveSums: evaluation.sum_curves,
    AurocSpread: evaluation.sum_auroc_spread,
    GainHistogram: evaluation.sum_gain_bands,
    AlarmSums: evaluation.sum_alarms,
}


def answer(site: Site, query: Query) -> Ints:
    """Return the site's own, unprotected numbers. They leave the site only through the gate."""
    values = STEPS[type(query)](site, query)
    return np.empty(0, np.int64) if values is None else values
