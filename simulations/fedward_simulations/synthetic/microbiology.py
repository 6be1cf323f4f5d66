"""Cultures and their susceptibility results."""

from dataclasses import dataclass

import numpy as np

from fedward_client.records.model import ArrowTable
from fedward_shared.vocabulary.organisms import ORGANISMS
from fedward_simulations.synthetic.chance import Array, Random, around
from fedward_simulations.synthetic.course import EXPORTED, Course, named, numbered
from fedward_simulations.synthetic.dials import Dials
from fedward_simulations.synthetic.pathogens import PANEL, PATHOGENS

_SPECIMENS = ("blood", "respiratory", "urine", "other", "wound", "other", "blood")  # Blood, then one for each of FOCI.
_SKIN_FLORA = ("Staphylococcus epidermidis", "Coagulase-negative staphylococci", "Corynebacterium", "Micrococcus")


@dataclass(frozen=True)
class Laboratory:
    """The two tables, and for each stay the hour of its first susceptibility report, or infinity."""

    cultures: ArrowTable
    susceptibilities: ArrowTable
    reported: Array


def culture(random: Random, dials: Dials, course: Course) -> Laboratory:
    illness, size = course.illness, len(course.stays)
    everyone, unwell = np.ones(size), illness.inflammation > 0
    first = illness.treated * np.where(illness.septic, 0.98, 0.85) + 0.3 * (unwell & ~illness.treated)
    drawn = illness.noticed + random.uniform(0, 0.3, size)
    again = np.minimum(drawn + random.uniform(30, 56, size), course.length - 1)
    # The chance of being taken, the specimen, the hour, and the chance of growing the pathogen.
    draws = [
        (first, 0 * illness.focus, drawn, 0.9 * illness.bacteraemic),
        (0.6 * illness.treated, 1 + illness.suspected, drawn + 0.2, _local_yield(course)),
        (
            illness.treated * (0.12 + 0.4 * illness.bacteraemic),
            0 * illness.focus,
            again,
            illness.bacteraemic * np.where(course.covered, 0.08, 0.6),
        ),
        (0.04 * ~unwell, 0 * illness.focus, course.length * random.random(size), 0 * everyone),
    ]
    chance, specimen, hours, growth = (np.concatenate(column) for column in zip(*draws, strict=True))
    taken = np.flatnonzero(random.random(len(chance)) < chance)
    stay, specimen, hours, count = taken % size, specimen[taken], hours[taken], len(taken)

    grown = random.random(count) < growth[taken]
    contaminated = ~grown & (specimen == 0) & (random.random(count) < 0.035)
    incubation = around(random, np.where(grown | contaminated, 24, np.where(specimen == 0, 110, 46)), 0.2, count)
    known = hours + incubation + 2 * dials.result_delay
    tested = known + around(random, 20, 0.25, count)

    # From here on a row is an isolate. The companion of a mixed infection has one of its own.
    draw = np.append(np.arange(count), np.flatnonzero(grown & course.mixed[stay] & (random.random(count) < 0.8)))
    second, ids, count = np.arange(len(draw)) >= count, numbered("C", draw), len(draw)
    stay, specimen, hours, known, tested = (column[draw] for column in (stay, specimen, hours, known, tested))
    grown, contaminated = grown[draw], contaminated[draw]
    pathogen = np.where(second, course.companions.organism[stay], course.pathogens.organism[stay])
    resists = np.where(second[:, None], course.companions.resists[stay], course.pathogens.resists[stay])
    names = (*PATHOGENS, *_SKIN_FLORA, None, "pending")
    flora = np.where(contaminated, len(PATHOGENS) + random.integers(len(_SKIN_FLORA), size=count), names.index(None))
    pending = course.clock(stay, known) >= EXPORTED
    organism = np.where(pending, names.index("pending"), np.where(grown, pathogen, flora))
    columns = {"culture": ids, "specimen": named(_SPECIMENS, specimen), "organism": named(names, organism)}
    cultures = course.facts(stay, hours, np.where(pending, hours, known), **columns).filter(~(pending & second))

    # Yeasts are not tested, nor is vancomycin on Gram-negatives, and the odd drug is left off a panel.
    grams = [ORGANISMS[name].gram for name in PATHOGENS]
    panels = np.array([[gram == "positive" if drug == "VAN" else bool(gram) for drug in PANEL] for gram in grams])
    row, drug = np.nonzero(grown[:, None] & panels[pathogen] & (random.random((count, len(PANEL))) > 0.04))
    # I is a kind of susceptible for EUCAST, and a kind of resistant for CLSI.
    between = (random.random(len(row)) < 0.06) & (resists[row, drug] == (dials.breakpoints == "clsi"))
    result = np.where(between, 1, 2 * resists[row, drug])
    columns = {"culture": ids.take(row), "organism": named(names, organism[row]), "drug": named(PANEL, drug)}
    susceptibilities = course.facts(stay[row], hours[row], tested[row], **columns, result=named("SIR", result))
    reported = np.full(size, np.inf)
    np.minimum.at(reported, stay[row], tested[row])
    return Laboratory(cultures, susceptibilities, reported)


def _local_yield(course: Course) -> Array:
    """The chance that a specimen from the suspected focus grows the pathogen. A line is sampled by drawing blood."""
    illness = course.illness
    from_blood = np.array(_SPECIMENS)[1 + illness.suspected] == "blood"
    at_focus = 0.6 * (illness.infected & (illness.suspected == illness.focus))
    return np.where(from_blood, 0.9 * illness.bacteraemic, at_focus)
