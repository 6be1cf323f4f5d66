"""The patients who are eligible at a moment, ranked, each with the reasons for their risk."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, cast
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from fedward_client.bedside.warnings import drift, feeds, staleness, unread_decisions
from fedward_client.bedside.whereabouts import Whereabouts, whereabouts
from fedward_client.case_table import CaseTable
from fedward_client.data import read_cases, site_folder
from fedward_client.prediction import explain_cases, patient_ids, risks_of
from fedward_client.records.reading import read_audited
from fedward_client.records.source import load_sources
from fedward_client.tables.source import Data, describe
from fedward_client.tables.times import Clock
from fedward_client.tasks import task_cases
from fedward_shared.arrays import Doubles, Floats, Ints, Rows
from fedward_shared.errors import FedwardError, Problems
from fedward_shared.models.folder import Model
from fedward_shared.pages.wording import Wording, wordings
from fedward_shared.tasks.antibiotic_review import EPISODE_GAP_HOURS
from fedward_shared.tasks.susceptibility import Susceptibility

_REASONS = 6
_SLIGHT = 0.005  # In log odds. Less is no reason.


class Reason(NamedTuple):
    label: str
    value: str
    log_odds: float


@dataclass(frozen=True)
class Entry:
    """A case. It is ranked by its risk of `outcome`, whose log odds are `base`, `reasons` and `rest` added up."""

    patient: str
    time: np.datetime64 | None
    details: dict[str, Any]
    whereabouts: Whereabouts
    risks: Floats
    outcome: int
    base: float
    reasons: list[Reason]
    rest: float

    @property
    def risk(self) -> float:
        return float(self.risks[self.outcome])


@dataclass(frozen=True)
class Moment:
    """A time in UTC, and the zone in which the site reads it. It is `now` unless a user chose it."""

    utc: np.datetime64
    zone: str | None
    now: bool

    def local(self, time: np.datetime64 | None = None) -> datetime:
        naive: datetime = (self.utc if time is None else time).astype("datetime64[us]").item()
        return naive.replace(tzinfo=UTC).astimezone(ZoneInfo(self.zone or "UTC"))


@dataclass(frozen=True)
class Worklist:
    """`entries` run from the highest risk down. `eligible` counts the patients before any sample was drawn."""

    model: Model
    at: Moment
    entries: list[Entry]
    detail_names: tuple[str, ...]
    eligible: int
    sampled: bool
    warnings: list[str]
    notes: tuple[str, ...]

    @property
    def patients(self) -> dict[str, list[Entry]]:
        """Each patient's entries, in the order of their highest."""
        patients: dict[str, list[Entry]] = {}
        for entry in self.entries:
            patients.setdefault(entry.patient, []).append(entry)
        return patients


def moment_at(at: object, model: Model, data: Data) -> Moment:
    """Read a time as the site writes its own. Without one, it is the start of this minute."""
    sources = load_sources(folder) if (folder := site_folder(model.description, data)) else []
    zone, order = (next(filter(None, (getattr(s, key) for s in sources)), None) for key in ("time_zone", "date_order"))
    if at is None or (text := str(at).strip()).lower() == "now":
        return Moment(np.datetime64("now", "m").astype("datetime64[us]"), zone, True)
    clock = Clock(zone, order, real_midnights=True)
    with Problems.raised_at("--at"):
        times = clock.read(pa.array([text]), "")
        if settings := clock.settle():
            times = Clock(zone, **settings, real_midnights=True).read(pa.array([text]), "")
        # A bare number such as 0600 would be read as a year.
        if np.isnat(time := times.start[0]) or times.end[0] - time > np.timedelta64(25, "h"):
            raise FedwardError("this is not a time. Write it as 2024-03-01 06:00, in the site's time zone.")
    return Moment(time.astype("datetime64[s]").astype("datetime64[us]"), zone, False)


def decisions_folder(model: Model, data: Data) -> Path | None:
    """Return the folder from which the site reads its worklists' decisions back, if it names one."""
    sources = load_sources(folder) if (folder := site_folder(model.description, data)) else []
    return next((source.worklists for source in sources if source.worklists), None)


def make_worklist(model: Model, data: Data, at: Moment, sample: int | None, stale_hours: float) -> Worklist:
    question, warnings = model.description, []
    if question.task and (folder := site_folder(question, data)):
        records, audit = read_audited(folder, question.task.concepts)
        with Problems.raised_at(describe(data)):
            cases = task_cases(question.task, records, False, at.utc).with_notes(audit.notes())
        rows = np.arange(cases.matrix.shape[1], dtype=np.uint32)
        patients, places = np.unique(np.asarray(cast(Any, cases.ids).indices, np.int32), return_inverse=True)
        known = whereabouts(records, patients, at.utc, getattr(question.task, "episode_gap_hours", EPISODE_GAP_HOURS))
        about = [known[place] for place in places]
        warnings = staleness(feeds(records), at.utc, stale_hours) + unread_decisions(audit)
        if at.now and not at.zone and (records.observations["known"].to_numpy() > np.datetime64("now")).any():
            warnings.append("Some records lie in the future, and are left out. Name the `time_zone` in site.yaml.")
    else:
        cases = read_cases(question, data, labelled=False)
        rows, about = _latest_rows(cases, at), [Whereabouts()] * cases.matrix.shape[1]
        warnings = [] if cases.times is None else staleness({"table": cases.times}, at.utc, stale_hours)
    ids = np.array(patient_ids(cases).cast(pa.string()).to_pylist(), object)
    eligible = dict(zip(ids[rows], rows, strict=True))
    warnings += drift(model, cases.matrix[:, list(eligible.values())])
    if sample is not None:
        # The same moment draws the same patients, whatever the model says of them.
        drawn = set(sorted(eligible, key=lambda own: hashlib.sha256(f"{at.utc} {own}".encode()).digest())[:sample])
        rows = rows[np.array([own in drawn for own in ids[rows]], np.bool_)]
    entries = sorted(_entries(model, cases, rows, ids, about), key=lambda entry: -entry.risk)
    return Worklist(model, at, entries, tuple(cases.details), len(eligible), sample is not None, warnings, cases.notes)


def _latest_rows(cases: CaseTable, at: Moment) -> Rows:
    """A table lists the eligible patients itself. Where its rows have times, each patient's latest stands."""
    rows = np.arange(cases.matrix.shape[1], dtype=np.uint32)
    if cases.times is None:
        return rows
    rows = rows[np.argsort(cases.times, kind="stable")][: np.count_nonzero(cases.times <= at.utc)]
    return np.array(list(dict(zip(patient_ids(cases).take(rows).to_pylist(), rows, strict=True)).values()), np.uint32)


def _entries(model: Model, cases: CaseTable, rows: Rows, ids: Any, about: list[Whereabouts]) -> list[Entry]:
    question, words = model.description, wordings(model.description)
    risks, (base, contributions) = risks_of(model, cases.matrix, rows), explain_cases(model, cases.matrix, rows)
    subjects, entries = np.unique([word.subject for word in words], return_inverse=True)[1], []
    for i, row in enumerate(rows):
        # Of several outcomes, it is the first regimen's failure that changes what is done.
        k = int(risks[:, i].argmax()) if question.pooled_classes else int(isinstance(question.task, Susceptibility))
        own = contributions[k, :, i]
        reasons = list(_reasons(words, subjects[: len(own)], own, cases.matrix[:, row]))
        time = None if cases.times is None else cases.times[row]
        details = {name: texts[row] for name, texts in cases.details.items()}
        rest = float(own.sum()) - sum(reason.log_odds for reason in reasons)
        entries.append(Entry(ids[row], time, details, about[row], risks[:, i], k, float(base[k]), reasons, rest))
    return entries


def _reasons(words: list[Wording], subjects: Ints, contributions: Doubles, values: Floats) -> Iterator[Reason]:
    """Features of one subject, such as all that is known of the pulse, count as one. The weightiest speaks for them."""
    totals = np.bincount(subjects, contributions)
    for subject in np.argsort(-np.abs(totals), kind="stable")[:_REASONS]:
        if abs(total := float(totals[subject])) >= _SLIGHT:
            j = int(np.argmax(np.where(subjects == subject, contributions * total, -np.inf)))
            yield Reason(words[j].label, words[j].value(float(values[j])) if j < len(values) else "as a whole", total)
