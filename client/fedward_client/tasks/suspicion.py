"""Suspicion of infection (Seymour et al., JAMA 2016;315:762): a culture and an antibacterial close in time."""

import numpy as np

from fedward_client.records.model import ArrowTable
from fedward_client.tasks.events import HOUR, INSTANT, NEVER, Events, Times

CULTURE_FIRST = 72 * HOUR
DRUG_FIRST = 24 * HOUR


def suspicion_times(prescriptions: ArrowTable, cultures: ArrowTable, equal_times: bool = True) -> Times:
    """Return when infection was suspected for each prescription, or NaT. The culture need not be positive.

    That is the earliest culture of the 72 hours before it, or else its own start if a culture follows within 24 hours.
    `equal_times` counts a culture at the very start, which mimic-code's query misses.
    """
    patients, starts = prescriptions["patient"].to_numpy(), prescriptions["time"].to_numpy()
    drawn = Events.of(cultures)
    before = drawn.first_from(patients, starts - CULTURE_FIRST)
    after = drawn.first_from(patients, starts if equal_times else starts + INSTANT)
    return np.where(before < starts, before, np.where(after <= starts + DRUG_FIRST, starts, NEVER))
