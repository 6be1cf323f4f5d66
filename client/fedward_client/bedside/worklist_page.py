"""The worklist as a page."""

from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fedward_client.bedside.worklist import Entry, Reason, Worklist
from fedward_shared.models.calibration import logistic
from fedward_shared.pages import render
from fedward_shared.pages.wording import said, sentence
from fedward_shared.study import Question
from fedward_shared.tasks.susceptibility import Susceptibility

_MARK = '<h1 id="worklist">'
# What the list is of, and what its figure means.
_TASKS = {
    "antibiotic-review": ("Antibiotic review", "The risk is that a specialist would stop or change the prescription."),
    "sepsis-warning": ("Sepsis warning", "The risk is of sepsis, as the study defined it."),
    "bloodstream-infection": (
        "Blood cultures awaiting a result",
        "The risk is that the culture grows a pathogen, from what was known when it was drawn.",
    ),
    "susceptibility": (
        "Chance of cover",
        "Each figure holds if a pathogen grows. Those whom the first regimen is least likely to cover come first.",
    ),
    "empiric-therapy": (
        "First antibiotic in sepsis",
        "These are the regimens that physicians usually choose for such a patient. They show habit, not the best drug.",
    ),
}


class Bar(NamedTuple):
    """A step of a waterfall: its ends as percentages of the plot's width, and the risk that it leads to."""

    reason: Reason
    left: float
    right: float
    risk: float


def waterfall(entry: Entry) -> list[Bar]:
    """From the usual risk to this case's, on a scale of log odds."""
    steps = [Reason("Usual risk", "", 0), *entry.reasons, Reason("Everything else", "", entry.rest)]
    ends = list(accumulate((step.log_odds for step in steps), initial=entry.base))
    lowest, width = min(ends), max(max(ends) - min(ends), 0.5)
    places = pairwise(round(99 * (end - lowest) / width, 1) for end in ends)
    risks = logistic(np.array(ends[1:])).tolist()
    return [Bar(step, min(pair), max(pair), risk) for step, pair, risk in zip(steps, places, risks, strict=True)]


def outcome_words(question: Question) -> list[str]:
    """What each of a model's risks is of."""
    if question.outcome_names:
        return [sentence(said(name)) for name in question.outcome_names]
    return list(question.pooled_classes) or [f"{question.layout.label}: {question.layout.positive}"]


def render_worklist(worklist: Worklist) -> str:
    question, patients = worklist.model.description, worklist.patients
    usual = (question.name, "Each risk is of the class named." if question.risk_names else "")
    title, meaning = _TASKS.get(question.task.name, usual) if question.task else usual
    regimens = question.task.regimens if isinstance(question.task, Susceptibility) else ()
    rows = [(rank, entries[0].whereabouts, entries) for rank, entries in enumerate(patients.values(), 1)]
    if worklist.sampled:  # The order would give the risks away.
        rows.sort(key=lambda row: (row[1].ward or "", row[1].bed or "", row[2][0].patient))
    return render(
        "fedward_client.bedside",
        "worklist.html.j2",
        "worklist.js",
        worklist=worklist,
        question=question,
        title=title,
        meaning=meaning or f"The risk is of {outcome_words(question)[0]}.",
        outcomes=outcome_words(question),
        regimens=[sentence(" + ".join(map(said, regimen))) for regimen in regimens],
        rows=rows,
        wards=sorted({about.ward or "" for _, about, _ in rows}),
        waterfall=waterfall,
    )


def is_worklist(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as file:
        return _MARK in file.read(100_000)
