"""Suspicion of infection (Seymour et al., JAMA 2016;315:762): a culture and an antibacterial close in time."""

import numpy as np

from fedward_client.records.model import ArrowTable
from fedward_client.tasks.events import DAY, HOUR, INSTANT, NEVER, Events, Times

CULTURE_FIRST = 72 * HOUR
DRUG_FIRST = 24 * HOUR


def suspicion_times(prescriptions: ArrowTable, cultures: ArrowTable, equal_times: bool = True) -> Times:
    """Return when infection was suspected for each prescription, or NaT. The culture need not be positive.

    That is the earliest culture of the 72 hours before it, or else its own start if a culture follows within 24 hours.
    `equal_times` counts a culture at the very start, which mimic-code's query misses. As there, a culture with only
    a date may be from any time of that day, and gives way to one of that day that has a time.
    """
    patients, starts = prescriptions["patient"].to_numpy(), prescriptions["time"].to_numpy()
    only_date = cultures["only_date"].fill_null(False).to_numpy()
    timed = Events.of(cultures.filter(~only_date)).first_from(patients, starts - CULTURE_FIRST)
    dated = Events.of(cultures.filter(only_date)).first_from(patients, starts - CULTURE_FIRST - DAY + INSTANT)
    timed, dated = np.where(timed < starts, timed, NEVER), np.where(dated <= starts, dated, NEVER)
    before = np.where(timed < dated + DAY, timed, np.fmin(timed, dated))
    after = Events.of(cultures).first_from(patients, starts if equal_times else starts + INSTANT)
    return np.where(np.isnat(before) & (after <= starts + DRUG_FIRST), starts, before)
