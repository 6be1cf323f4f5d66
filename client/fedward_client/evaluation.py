"""Site steps that sum up a model's risks."""

from typing import Any

import numpy as np

from fedward_client.counts import count_cells, sorted_keys
from fedward_client.site import Checks, Site, Steps
from fedward_shared.alarms import LARGEST_GAIN, AlarmSums, GainHistogram
from fedward_shared.arrays import Bools, Doubles, Floats, Ints
from fedward_shared.cells import COUNT_SCALE
from fedward_shared.scores import LARGEST_ADDEND, AurocSpread, CurveSums, LogLoss, RiskCells, RiskHistogram, RiskSums


def fixed_sum(values: Floats | Doubles, scale: float) -> int:
    """Each addend is rounded by itself, so the total does not depend on who holds it."""
    return int(np.rint(values * scale).astype(np.int64).sum())


def outcome_of(site: Site, query: Any) -> tuple[Floats, Bools]:
    risks = site.models[query.model].risks(query.split)[query.outcome]
    return risks, site.cohort(query.split).labels == site.study.layout.outcomes[query.outcome]


def sum_log_loss(site: Site, query: LogLoss) -> Ints:
    risks, labels = site.models[query.model].risks(query.split), site.cohort(query.split).labels
    right = np.where(labels, risks[0], 1 - risks[0]) if len(risks) == 1 else risks[labels, np.arange(len(labels))]
    return np.array([fixed_sum(-np.log(np.maximum(right, np.exp(-LARGEST_ADDEND), dtype=np.float64)), query.scale)])


def sum_risks(site: Site, query: RiskSums) -> Ints:
    risks, positive = outcome_of(site, query)
    return np.array([fixed_sum(values, query.scale) for values in (risks, np.square(risks - positive))])


def count_risk_cells(site: Site, query: RiskCells) -> Ints:
    key = (query.type, site.models[query.model].digest, query.split, query.outcome)
    return count_cells(site.cached(key, lambda: sorted_keys(outcome_of(site, query)[0])), query)


def count_risk_bands(site: Site, query: RiskHistogram) -> Ints:
    risks, positive = outcome_of(site, query)
    bounds, bands = query.bounds.astype(np.float64), np.searchsorted(query.bounds[1:-1], risks, side="right")
    places = np.clip((risks - bounds[bands]) / np.diff(bounds)[bands], 0, 1)
    sums = [np.bincount(bands, np.rint(w * COUNT_SCALE), len(bounds) - 1) for w in (~positive, positive, places)]
    return np.concatenate(sums).astype(np.int64)


def sum_curves(site: Site, query: CurveSums) -> Ints:
    risks, positive = outcome_of(site, query)
    sides = query.negatives.at(risks[~positive]), query.positives.at(risks[positive])
    return np.array([fixed_sum(values, query.scale) for values in sides])


def sum_auroc_spread(site: Site, query: AurocSpread) -> Ints:
    risks, positive = outcome_of(site, query)
    influence = np.empty(len(risks))
    influence[~positive] = query.weights[0] * (1 - query.positives.at(risks[~positive]) - query.auroc)
    influence[positive] = query.weights[1] * (query.negatives.at(risks[positive]) - query.auroc)
    by_patient = np.add.reduceat(influence, site.cohort(query.split).starts)
    return np.array([fixed_sum(np.square(by_patient), query.scale)])


def _gains(site: Site, query: GainHistogram | AlarmSums) -> tuple[Floats, Floats]:
    gains = site.cases.extras["gains"][site.cohort(query.split).rows]
    return site.models[query.model].risks(query.split)[0], gains.clip(-LARGEST_GAIN, LARGEST_GAIN)


def sum_gain_bands(site: Site, query: GainHistogram) -> Ints:
    risks, gains = _gains(site, query)
    bands = np.searchsorted(query.thresholds, risks, side="right")
    return np.bincount(bands, np.rint(gains * COUNT_SCALE), len(query.thresholds) + 1)[1:].astype(np.int64)


def sum_alarms(site: Site, query: AlarmSums) -> Ints:
    (risks, gains), positive = _gains(site, query), site.cohort(query.split).labels == 1
    alarms = (risks >= query.threshold).astype(np.float32)
    addends = alarms[~positive], alarms[positive], alarms * gains, gains.clip(min=0)
    return np.array([fixed_sum(values, query.scale) for values in addends])


def _check_alarms(site: Site, _: GainHistogram | AlarmSums) -> Checks:
    yield bool(site.study.task and site.study.task.has_utility), "alarms, which the study does not have"


STEPS: Steps = {
    LogLoss: sum_log_loss,
    RiskSums: sum_risks,
    RiskCells: count_risk_cells,
    RiskHistogram: count_risk_bands,
    CurveSums: sum_curves,
    AurocSpread: sum_auroc_spread,
    GainHistogram: sum_gain_bands,
    AlarmSums: sum_alarms,
}
CHECKS: Steps = {GainHistogram: _check_alarms, AlarmSums: _check_alarms}
