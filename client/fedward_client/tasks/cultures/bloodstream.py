"""The cases of `bloodstream-infection`: each adult inpatient's blood culture episodes, at their first draw."""

import numpy as np

from fedward_client.records.model import Records, as_known, final
from fedward_client.tasks.cultures.episodes import Episodes, only_dates
from fedward_client.tasks.cultures.isolates import isolates
from fedward_client.tasks.events import DAY, INSTANT, Events
from fedward_client.tasks.posed import Posed
from fedward_client.tasks.spells import arrivals
from fedward_shared.arrays import Bools
from fedward_shared.errors import FedwardError
from fedward_shared.exclusions import Exclusion
from fedward_shared.tasks.bloodstream_infection import BloodstreamInfection


def bloodstream_cases(task: BloodstreamInfection, records: Records, labelled: bool) -> Posed:
    episodes = Episodes.of(records, ["blood"], task.episode_hours)
    if not len(episodes.opened):
        raise FedwardError("no culture's specimen is blood. Map the specimens' names in the source.")
    inside = _in_stay(task, records, episodes)
    if not labelled:
        return _eligible(Posed(episodes.opened), inside, task, records)
    reported = final(episodes.cultures)
    positive, unknown = np.zeros(len(episodes.opened), np.bool_), ~episodes.having(reported)
    for episode, grown in isolates(episodes, reported).items():
        positive[episode] = any(isolate.is_pathogen for isolate in grown)
        unknown[episode] = not positive[episode]
    posed = Posed(episodes.opened, labels=positive.view(np.uint8))
    posed = posed.without(unknown, Exclusion.PENDING)
    return _eligible(posed, inside[~unknown], task, records)


def bloodstream_cases_at(task: BloodstreamInfection, records: Records, at: np.datetime64) -> Posed:
    """Return the episodes whose answer is still awaited, each at its own first draw."""
    episodes = Episodes.of(records, ["blood"], task.episode_hours, at)
    awaited = episodes.pending(at) & episodes.current(records, at)
    for episode, grown in isolates(episodes, as_known(episodes.cultures, at)).items():
        awaited[episode] &= not any(isolate.is_pathogen for isolate in grown)
    return _eligible(Posed(episodes.opened[awaited]), _in_stay(task, records, episodes)[awaited], task, records)


def _eligible(posed: Posed, inside: Bools, task: BloodstreamInfection, records: Records) -> Posed:
    posed = posed.without(~inside, Exclusion.NO_STAY)
    return posed.aged(records, task.min_age_years)


def _in_stay(task: BloodstreamInfection, records: Records, episodes: Episodes) -> Bools:
    """A draw at the very start or end of a stay is within it. One with only a date may be at its day's end."""
    opened = episodes.opened
    dated = Events.of(episodes.cultures.filter(only_dates(episodes.cultures)))
    latest = opened.times + np.where(dated.first_from(opened.patients, opened.times) == opened.times, DAY, INSTANT)
    first, last = (arrivals(records, task.stays, opened.patients, times) for times in (opened.times, latest))
    return ~(np.isnat(first) & np.isnat(last))
