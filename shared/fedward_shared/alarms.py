"""Queries about alarms, for a task that says what each one is worth."""

from typing import Literal

from fedward_shared.arrays import WireFloats
from fedward_shared.cells import COUNT_SCALE
from fedward_shared.query import ModelQuery, Part, PatientRows, Split
from fedward_shared.scores import SplitSums

LARGEST_GAIN = 2.0  # The most that an alarm for one case is worth, over none.


class GainHistogram(ModelQuery):
    """What alarms would gain in each band of risk: from each of `thresholds` up to the next."""

    type: Literal["gain-histogram"] = "gain-histogram"
    split: Split
    thresholds: WireFloats
    patient_rows: PatientRows

    def parts(self) -> tuple[Part, ...]:
        return (Part(len(self.thresholds), COUNT_SCALE * LARGEST_GAIN * self.patient_rows),)


class AlarmSums(SplitSums):
    """At the threshold: false alarms, true alarms, what they gain together, and what the best alarms would."""

    type: Literal["alarm-sums"] = "alarm-sums"
    threshold: float

    def parts(self) -> tuple[Part, ...]:
        return (Part(4),)
