"""What a ward round needs to know of each patient besides the risk, as it was known at a moment."""

from dataclasses import dataclass, field

import numpy as np

from fedward_client.records.model import Records
from fedward_client.tasks.events import DAY, Events, Patients
from fedward_client.tasks.moments import seen, texts
from fedward_client.tasks.therapy import Orders, acute_prescriptions
from fedward_shared.tasks.antibiotic_review import EPISODE_GAP_HOURS
from fedward_shared.vocabulary.drugs import DRUGS


@dataclass
class Whereabouts:
    """The first 24 hours of an unbroken course are day 1. `drugs` are the running ones that are not long-term."""

    ward: str | None = None
    bed: str | None = None
    drugs: list[str] = field(default_factory=list)
    day_of_therapy: int | None = None
    last_review: np.datetime64 | None = None
    last_decision: str | None = None
    course_began: np.datetime64 | None = None


def whereabouts(
    records: Records, patients: Patients, at: np.datetime64, gap_hours: int = EPISODE_GAP_HOURS
) -> list[Whereabouts]:
    """`patients` are distinct, rising rows of the patients table."""
    moments, found = Events(patients, np.full(len(patients), at)), [Whereabouts() for _ in patients]

    # Facts come in the order of their times, so a later one takes an earlier one's place.
    moment, row = seen(records.stays, moments)
    stays = records.stays.take(row)
    current = (stays["time"].to_numpy() < at) & ~(stays["end"].to_numpy() < at)
    for i, ward, bed in zip(moment[current], texts(stays, "ward")[current], texts(stays, "bed")[current], strict=True):
        if ward or bed:
            found[i].ward, found[i].bed = ward or found[i].ward, bed

    orders = Orders.at(moments, acute_prescriptions(records), records.stays)
    began = orders.start[orders.episodes(gap_hours)]
    for k in np.flatnonzero(orders.running):
        own = found[orders.moment[k]]
        own.drugs = list(dict.fromkeys([*own.drugs, DRUGS[orders.drug[k]].name]))
        own.course_began, own.day_of_therapy = began[k], int((at - began[k]) // DAY) + 1

    moment, row = seen(records.reviews, moments)
    reviews = records.reviews.take(row)
    for i, time, decision in zip(moment, reviews["time"].to_numpy(), texts(reviews, "decision"), strict=True):
        own = found[i]
        if own.last_review != time or own.last_decision == "continue":  # In one round, a change outweighs none.
            own.last_review, own.last_decision = time, decision
    return found
