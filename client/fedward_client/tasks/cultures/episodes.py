"""Culture episodes: a draw, and the patient's other draws in the hours that follow it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fedward_client.records.model import OTHER, UNRESOLVED, ArrowTable, Records, as_known
from fedward_client.tasks.events import DAY, HOUR, INSTANT, Events, Patients, is_one_of, rows_with
from fedward_shared.arrays import Bools, Ints
from fedward_shared.kernels import kernel

_INCUBATION = 7 * DAY  # A culture that has no result by then is no longer waited for.


@dataclass(frozen=True)
class Episodes:
    """`opened` has each episode's first draw, and `cultures` the rows of all their cultures, in every version."""

    opened: Events
    cultures: ArrowTable

    @classmethod
    def of(cls, records: Records, specimens: Sequence[str], hours: int, at: np.datetime64 | None = None) -> Self:
        """The first draw that is in no episode opens one, and later draws do not prolong it.

        With `at`, only the draws up to that moment are taken, and one with only a date from the end of its day.
        """
        cultures = rows_with(records.cultures, "specimen", *specimens)
        if at is not None:
            cultures = cultures.filter(cultures["time"].to_numpy() + DAY * only_dates(cultures) <= at)
        draws = Events.of(cultures)
        return cls(draws[_opening(draws.patients, draws.times.view(np.int64), int(hours * HOUR / INSTANT))], cultures)

    def holding(self, cultures: ArrowTable) -> Ints:
        """Return the episode of each of these rows of `self.cultures`."""
        return self.opened.places(cultures["patient"].to_numpy(), cultures["time"].to_numpy() + INSTANT) - 1

    def having(self, cultures: ArrowTable) -> Bools:
        """Return whether each episode has any of these rows."""
        return np.bincount(self.holding(cultures), minlength=len(self.opened)) > 0

    def pending(self, at: np.datetime64) -> Bools:
        """Return whether each episode has a culture that has yet to be reported as a named organism, or as none."""
        keys = ["patient", "time", "name"]
        cultures = self.cultures.append_column("name", self.cultures["culture"].fill_null(""))
        reported = as_known(cultures, at)
        reported = reported.filter(~is_one_of(reported["organism"], OTHER, UNRESOLVED).to_numpy())
        return self.having(cultures.select(keys).join(reported.select(keys), keys, join_type="left anti"))

    def current(self, records: Records, at: np.datetime64) -> Bools:
        """Return whether each episode is recent, and its patient alive."""
        died = records.patients["death"].to_numpy()[self.opened.patients] < at
        recent: Bools = ~died & (self.opened.times >= at - _INCUBATION)
        return recent


def only_dates(cultures: ArrowTable) -> Bools:
    dated: Bools = cultures["only_date"].fill_null(False).to_numpy()
    return dated


@kernel
def _opening(patients: Patients, times: Ints, length: int) -> Bools:
    opens, first = np.zeros(len(times), np.bool_), 0
    for i in range(len(times)):
        if i == 0 or patients[i] != patients[first] or times[i] >= times[first] + length:
            opens[i], first = True, i
    return opens
