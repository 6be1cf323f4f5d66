"""A short progress note a day, and one when infection is first suspected, typed in haste."""

from typing import NamedTuple

import numpy as np

from fedward_client.records.model import ArrowTable
from fedward_simulations.synthetic.chance import Random, spread_out
from fedward_simulations.synthetic.course import Course
from fedward_simulations.synthetic.dials import Dials


class _Phrases(NamedTuple):
    """`infections` has a word for each of FOCI, and then one for sepsis."""

    well: tuple[str, ...]
    unwell: tuple[str, ...]
    suspicion: tuple[str, ...]
    denial: str
    infections: tuple[str, ...]


_LANGUAGES = {
    "english": _Phrases(
        ("Comfortable, eating well.", "Slept well, walking with help.", "Stable. Plan unchanged."),
        ("Tired and off food.", "Looks flushed and restless.", "Weaker today. Watch closely."),
        ("Suspect {}.", "Treating as {}.", "Picture fits {}."),
        "No sign of {}.",
        ("pneumonia", "pyelonephritis", "peritonitis", "cellulitis", "cholangitis", "infection", "sepsis"),
    ),
    "portuguese": _Phrases(
        ("Confortável, aceitando a dieta.", "Dormiu bem, deambulando.", "Estável. Conduta mantida."),
        ("Cansaço e recusa da dieta.", "Agitação e mal-estar.", "Mais fraqueza hoje. Observar."),
        ("Suspeita de {}.", "Em tratamento de {}.", "Quadro compatível com {}."),
        "Sem sinais de {}.",
        ("pneumonia", "pielonefrite", "peritonite", "celulite", "colangite", "infecção", "sepse"),
    ),
}


def notes(random: Random, dials: Dials, course: Course) -> ArrowTable:
    illness, phrases = course.illness, _LANGUAGES[dials.language]
    stay, day = spread_out(np.ceil(course.length / 24).astype(int))
    hours = 24 * day + random.random(len(stay)) * np.minimum(course.length[stay] - 24 * day, 24)
    worked_up = np.flatnonzero(illness.treated)
    first = np.arange(len(stay) + len(worked_up)) >= len(stay)
    stay, hours = np.append(stay, worked_up), np.append(hours, illness.noticed[worked_up] - 0.3)
    size = len(stay)
    level = course.inflammation(stay, hours)
    unwell = level + random.normal(0, 0.3, size) > 0.6
    suspects = random.random(size) < np.where(
        first | (illness.treated[stay] & (hours > illness.noticed[stay])), 0.8, 0.2 * level
    )
    denies = random.random(size) < 0.04
    infection = np.where(
        ~first & (course.failure(stay, hours) * random.random(size) > 0.7), -1, illness.suspected[stay]
    )
    wording, slip = random.integers(3, size=size), random.integers(20, size=size)

    texts = []
    for row in range(size):
        word = _misspell(phrases.infections[infection[row]], slip[row])
        remark = phrases.suspicion[wording[row]] if suspects[row] else phrases.denial if denies[row] else ""
        opening = (phrases.unwell if unwell[row] else phrases.well)[wording[row]]
        texts.append(f"{opening} {remark.format(word)}".strip())
    return course.facts(stay, hours, hours + 0.25, text=texts)


def _misspell(word: str, slip: int) -> str:
    """Slips 0, 1 and 2 drop, double and swap a letter. Any other leaves the word alone."""
    head, letter, following, tail = word[:2], word[2], word[3], word[4:]
    slips = (head + following + tail, head + 2 * letter + following + tail, head + following + letter + tail)
    return slips[slip] if slip < len(slips) else word
