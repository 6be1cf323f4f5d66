"""Reasons not to trust a list: records that have stopped arriving, and patients unlike the training patients."""

from collections.abc import Iterator, Sequence

import numpy as np

from fedward_client.records.model import Records
from fedward_client.tasks.events import HOUR
from fedward_shared.arrays import Bools, Floats
from fedward_shared.features.columns import Aggregate, Column, DaysBack, Score, Trait
from fedward_shared.model_folder import Model
from fedward_shared.pages.numbers import percent
from fedward_shared.pages.wording import Wording, wordings
from fedward_shared.profile import TAIL, FeatureProfile

_FEEDS = ("stays", "observations", "prescriptions", "cultures")
_RECENT = 200  # A table's rhythm is that of its last so many times.
# Hospitals differ, and a ward is small. So a share must rise by this much or to all, and by so many standard errors.
_RISE, _ERRORS, _FEWEST = 0.3, 4, 5
_SHOWN = 5
_HOURS = Wording("", "", "h")


def staleness(records: Records, at: np.datetime64, stale_hours: float) -> list[str]:
    """One table is stale beside the others only if it is silent for twice its longest recent pause."""
    silences, pauses = {}, {}
    for name in _FEEDS:
        known = getattr(records, name)["known"].to_numpy()
        if len(known := known[known < at]):
            recent = np.unique(np.partition(known, cut := max(len(known) - 100 * _RECENT, 0))[cut:])[-_RECENT:]
            silences[name] = (at - recent[-1]) / HOUR
            pauses[name] = np.diff(recent).max() / HOUR if len(recent) > _FEWEST else np.inf
    if not silences:
        return ["The export has no record from before this moment. Check the export, and --at."]
    if (newest := min(silences.values())) > stale_hours:
        return [f"The data are stale: the newest record is {_HOURS.value(newest)} old. Check that the export ran."]
    return [
        f"The table `{name}` is stale: its newest record is {_HOURS.value(silence)} old. Check that it is exported."
        for name, silence in silences.items()
        if silence > max(stale_hours, 2 * pauses[name])
    ]


def drift(model: Model, cases: Floats) -> list[str]:
    """`cases` has shape (features, patients). The largest changes come first, and each subject is named once."""
    if not model.profile:
        return []
    task, found = model.description.task, []
    columns = task.features.definitions if task else {}
    features = zip(model.layout.features, wordings(model.description), model.profile, cases, strict=False)
    for name, wording, profile, values in features:
        grows = bool(task) and _grows_with_stay(name, columns.get(name))
        for what, marked, usual in _departures(wording, profile, values, grows):
            if rise := _rise(marked, usual):
                text = f"{wording.label} is {what} for {percent(marked.mean(), 2)} of these patients"
                found.append((rise, wording.subject, f"{text}, against {percent(usual, 2)} in training"))
    first: dict[str, str] = {}
    for _, subject, text in sorted(found, key=lambda entry: -entry[0]):
        first.setdefault(subject, text)
    return _listed([f"Inputs have drifted. {text}. Check its source and unit." for text in first.values()])


def _listed(warnings: Sequence[str]) -> list[str]:
    rest = len(warnings) - _SHOWN
    return [*warnings[:_SHOWN], *[f"Further inputs that have drifted: {rest}."] * (rest > 0)]


def _grows_with_stay(name: str, column: Column | None) -> bool:
    """A ward holds more long stays than a list of admissions does, so counts and lengths of time always differ."""
    if isinstance(column, Aggregate):
        return column.take not in ("last", "first", "mean")
    counts = name.startswith(("hours", "days", "doses_", "prescriptions_")) or name == "onset"
    return isinstance(column, DaysBack | Score) or (isinstance(column, Trait | None) and counts)


def _departures(
    wording: Wording, profile: FeatureProfile, values: Floats, grows: bool
) -> Iterator[tuple[str, Bools, float]]:
    """Yield what may have become common, which patients have it, and what share of the training patients did."""
    if grows or not any(profile.shares):
        return
    yield "missing", (missing := np.isnan(values)), profile.shares[0]
    for code, category in enumerate(wording.categories):
        yield f"'{category}'", values == code, profile.shares[code + 1]
    if profile.low is not None and profile.high is not None:
        yield f"under {wording.value(profile.low)}", values[~missing] < profile.low, TAIL
        yield f"over {wording.value(profile.high)}", values[~missing] > profile.high, TAIL


def _rise(marked: Bools, usual: float) -> float:
    if marked.sum() < _FEWEST:
        return 0
    rise = float(marked.mean()) - usual
    large = rise > _RISE or marked.all()
    return rise if large and rise > _ERRORS * np.sqrt(usual * (1 - usual) / len(marked)) else 0
