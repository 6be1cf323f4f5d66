"""Bedside scores for adults.

SOFA and SIRS follow mimic-code's cut-offs. SOFA takes each organ's worst value in the window, and the others each
part's last. A part that was not measured scores 0, since NaN fails every comparison. Values stay in single precision
and are compared so: widened, a dose of 0.1 would be over 0.1.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedward_client.features.aggregates import Spans, aggregate
from fedward_client.features.batches import Batch, Times, in_batches
from fedward_client.features.series import Patients, Series, at
from fedward_client.records.model import Records
from fedward_shared.arrays import Bools, Floats
from fedward_shared.errors import FedwardError
from fedward_shared.features.columns import SCORES, Take
from fedward_shared.features.tags import unknown
from fedward_shared.features.windows import HOUR, Window

DAY = 24 * HOUR

Points = NDArray[Any]

# Each part's upper bounds, which belong to their band, and the points of each band. SpO2 is on scale 1.
_NEWS2 = {
    "respiratory_rate": ((8, 11, 20, 24), (3, 1, 0, 2, 3)),
    "sbp": ((90, 100, 110, 219), (3, 2, 1, 0, 3)),
    "heart_rate": ((40, 50, 90, 110, 130), (3, 1, 0, 1, 2, 3)),
    "temperature": ((35, 36, 38, 39), (3, 1, 0, 1, 2)),
    "spo2": ((91, 93, 95), (3, 2, 1, 0)),
}


def score(name: str, records: Records, patients: Patients, times: Times) -> Floats:
    """Return each case's score over the 24 hours before its time, from what was known before that time."""
    if name not in SCORES:
        raise FedwardError(unknown(name, SCORES, "a score"))
    scores: Floats = in_batches(
        lambda batch: [(0, score_values(batch, name, Window(DAY)))], 1, records, patients, times
    )[0]
    return scores


def score_values(batch: Batch, name: str, window: Window) -> Floats:
    return batch.for_adults(_SCORES[name](_Chart(batch, batch.spans(window))))


class _Chart:
    def __init__(self, batch: Batch, spans: Spans) -> None:
        self.series, self.spans = batch.series, spans

    def __call__(self, concept: str | Series, take: Take = "last") -> Floats:
        values: Floats = aggregate(self.series(concept) if isinstance(concept, str) else concept, self.spans, [take])[0]
        return values


def _points(*criteria: Bools) -> Points:
    return np.asarray(np.sum(criteria, axis=0, dtype=np.int8))


def _worst(*grades: Bools) -> Points:
    """Return the highest grade that is met, the first being 1."""
    points: Points = np.max([met * np.int8(grade) for grade, met in enumerate(grades, 1)], axis=0)
    return points


def _altered(chart: _Chart) -> Bools:
    return (chart("gcs") < 15) | (chart("altered_mentation") > 0)


def _qsofa(chart: _Chart) -> Points:
    return _points(chart("respiratory_rate") >= 22, chart("sbp") <= 100, _altered(chart))


def _sirs(chart: _Chart) -> Points:
    temperature, wbc = chart("temperature"), chart("wbc")
    return _points(
        (temperature < 36) | (temperature > 38),
        chart("heart_rate") > 90,
        (chart("respiratory_rate") > 20) | (chart("paco2") < 32),
        (wbc < 4) | (wbc > 12) | (chart("bands") > 10),
    )


def _news2(chart: _Chart) -> Points:
    oxygen = (chart("fio2") > 21) | (chart("oxygen_flow") > 0)
    total = 2 * oxygen + 3 * _altered(chart)
    for concept, (bounds, points) in _NEWS2.items():
        values = chart(concept)
        total += np.take(points, _points(*(values > bound for bound in bounds))) * ~np.isnan(values)
    return total


def _shock_index(chart: _Chart) -> Points:
    sbp = chart("sbp")
    return chart("heart_rate") / np.where(sbp > 0, sbp, np.nan)


def _respiration(chart: _Chart) -> Points:
    """Grades 3 and 4 need the patient to have been ventilated when that blood gas was taken."""
    ventilation = chart.series("ventilated")
    gases, _, state = chart.series("pf_ratio").paired(ventilation, DAY)
    lowest, ventilated = chart(gases, "min"), chart(gases.where(at(ventilation.value, state, 0) > 0), "min")
    return _worst(lowest < 400, lowest < 300, ventilated < 200, ventilated < 100)


def _coagulation(chart: _Chart) -> Points:
    platelets = chart("platelets", "min")
    return _worst(platelets < 150, platelets < 100, platelets < 50, platelets < 20)


def _liver(chart: _Chart) -> Points:
    bilirubin = chart("bilirubin", "max")
    return _worst(bilirubin >= 1.2, bilirubin >= 2, bilirubin >= 6, bilirubin >= 12)


def _circulation(chart: _Chart) -> Points:
    dopamine, adrenaline = chart("dopamine", "max"), np.fmax(chart("adrenaline", "max"), chart("noradrenaline", "max"))
    return _worst(
        chart("map", "min") < 70,
        (dopamine > 0) | (chart("dobutamine", "max") > 0),
        (dopamine > 5) | (adrenaline > 0),
        (dopamine > 15) | (adrenaline > 0.1),
    )


def _brain(chart: _Chart) -> Points:
    gcs = chart("gcs", "min")
    return _worst(gcs < 15, gcs < 13, gcs < 10, gcs < 6)


def _kidney(chart: _Chart) -> Points:
    """Urine is that of the window's last day, if it was charted on the day before too and so covers a full day."""
    creatinine, urine, end = chart("creatinine", "max"), chart.series("urine_output"), chart.spans.end
    volume, charted = aggregate(urine, chart.spans._replace(start=end - DAY), ["sum", "any"])
    (earlier,) = aggregate(urine, chart.spans._replace(start=end - 2 * DAY, end=end - DAY), ["any"])
    volume[charted * earlier == 0] = np.nan
    return _worst(
        creatinine >= 1.2, creatinine >= 2, (creatinine >= 3.5) | (volume < 500), (creatinine >= 5) | (volume < 200)
    )


_ORGANS = (_respiration, _coagulation, _liver, _circulation, _brain, _kidney)
_SCORES: dict[str, Callable[[_Chart], Points]] = {
    "qsofa": _qsofa,
    "sirs": _sirs,
    "news2": _news2,
    "shock_index": _shock_index,
    "sofa": lambda chart: np.sum([organ(chart) for organ in _ORGANS], axis=0),
    **{f"sofa{organ.__name__}": organ for organ in _ORGANS},
}
