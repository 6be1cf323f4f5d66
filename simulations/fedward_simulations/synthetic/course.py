"""The course of each stay: all that is true of it, before anyone measures it or writes it down."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from fedward_client.records.model import ArrowTable
from fedward_simulations.synthetic.admissions import Admissions, admit
from fedward_simulations.synthetic.chance import Array, Random, around, happens
from fedward_simulations.synthetic.dials import Dials
from fedward_simulations.synthetic.illness import Illness, fall_ill
from fedward_simulations.synthetic.pathogens import Pathogens, infect
from fedward_simulations.synthetic.regimens import choose_regimens, covers

_EPOCH = np.datetime64("2021-01-01", "us")
YEAR_HOURS = 365.25 * 24
EXPORTED = np.datetime64("2024-01-01T06:00", "us")  # No record is later.
_EXPORT_HOURS = (EXPORTED - _EPOCH) / np.timedelta64(1, "h")
_MIXED = np.array([0.05, 0.06, 0.25, 0.12, 0.25, 0.08])  # The share of infections with two pathogens, by focus.


@dataclass(frozen=True)
class Course:
    """An entry a stay. `start` is in hours from the epoch, and every other time in hours from `start`.

    The illness fades over `recovery` hours. `icu_start` and `icu_end` are NaN for a stay without intensive care.
    A `mixed` infection has its `companions` entry as a second pathogen.
    """

    stays: Admissions
    illness: Illness
    pathogens: Pathogens
    companions: Pathogens
    mixed: Array
    regimen: Array
    covered: Array
    recovery: Array
    start: Array
    length: Array
    icu_start: Array
    icu_end: Array
    died: Array

    def inflammation(self, stay: Array, hours: Array) -> Array:
        peak = self.illness.inflammation[stay] * self._stage(stay, hours, 0.5)
        return np.asarray(1.8 * np.tanh(peak / 1.8))

    def failure(self, stay: Array, hours: Array) -> Array:
        return np.asarray(self.illness.failure[stay] * self._stage(stay, hours, 0.05))

    def _stage(self, stay: Array, hours: Array, lead: float) -> Array:
        """From 0 up to 1 and back. It is halfway up `lead` prodromes before it is noticed."""
        since, prodrome = hours - self.illness.noticed[stay], self.illness.prodrome[stay]
        risen = 0.5 + 0.5 * np.tanh(2 * (since / prodrome + lead))
        return np.asarray(risen * np.exp(-np.maximum(since - 24, 0) / self.recovery[stay]))

    def in_icu(self, stay: Array, hours: Array) -> Array:
        return (self.icu_start[stay] <= hours) & (hours < self.icu_end[stay])

    def clock(self, stay: Array, hours: Array) -> Array:
        """Times in UTC, to the minute."""
        minutes = np.round((self.start[stay] + hours) * 60)
        return np.asarray(_EPOCH + minutes.astype("timedelta64[m]"))

    def facts(self, stay: Array, hours: Array, known: Array, /, **columns: Any) -> ArrowTable:
        """A table with the columns that every fact has. `patient` is still a number."""
        times = {"time": self.clock(stay, hours), "known": self.clock(stay, known)}
        return pa.table({"patient": self.stays.patient[stay], **times, **columns})


def run_course(random: Random, dials: Dials) -> Course:
    stays = admit(random, dials)
    illness = fall_ill(random, dials, stays)
    pathogens, companions = (infect(random, dials, stays, illness) for _ in range(2))
    mixed = (random.random(len(stays)) < _MIXED[illness.focus]) & (companions.organism != pathogens.organism)
    regimen = choose_regimens(random, dials, stays, illness)
    covered = ~illness.infected | (covers(regimen, pathogens) & (~mixed | covers(regimen, companions)))
    size = len(stays)
    recovery = around(random, np.where(illness.infected, 45, 25) * np.where(covered, 1, 2.2), 0.35, size)

    rescued = ~stays.intensive & happens(random, 3 * (illness.failure - 1.7)) & (illness.failure > 0)
    icu_start = np.where(stays.intensive, np.fmax(stays.surgery + 3, 2), np.nan)
    icu_start = np.where(rescued, illness.noticed + random.uniform(2, 10, size), icu_start)
    icu_end = icu_start + 12 + around(random, np.where(rescued, recovery, 24), 0.5, size)
    routine = np.nan_to_num(stays.surgery) + 12 + around(random, 40 * np.exp(0.2 * stays.frailty), 0.6, size)
    mended = illness.noticed + np.where(illness.treated, 60, 20) + recovery * (0.6 + 0.4 * illness.failure)
    length = np.fmax(np.maximum(routine, mended * (illness.inflammation > 0)), icu_end + 12)

    # A patient's last stay ends in the two years before the export, or is still going on.
    last, steps = np.append(stays.number[1:] == 0, True), length + 48 + around(random, 24 * 50, 0.8, size)
    elapsed, latest = np.cumsum(steps) - steps, np.flatnonzero(last)[stays.patient]
    over = length + 72 + random.uniform(0, 2 * YEAR_HOURS, size)
    ago = np.where(random.random(size) < dials.inpatients, length * random.uniform(0.1, 0.9, size), over)
    start = _EXPORT_HOURS - ago[latest] + elapsed - elapsed[latest]
    died = last & happens(random, -4.2 + 0.6 * stays.frailty + 1.5 * illness.failure + 0.7 * ~covered)
    return Course(
        stays,
        illness,
        pathogens,
        companions,
        mixed,
        regimen,
        covered,
        recovery,
        start,
        length,
        icu_start,
        icu_end,
        died,
    )


def named(names: Any, index: Array) -> Any:
    """A column of text, with `names[i]` for each `i`."""
    return pa.array(list(names), pa.string()).take(index)


def numbered(prefix: str, numbers: Array) -> Any:
    """A column of ids."""
    return pa.array([f"{prefix}{number + 1:06}" for number in numbers.tolist()], pa.string())
