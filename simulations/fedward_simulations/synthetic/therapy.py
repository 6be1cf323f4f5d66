"""Prescriptions, and an infection specialist's reviews of them."""

import numpy as np
import pyarrow as pa

from fedward_client.records.model import ArrowTable
from fedward_simulations.synthetic.chance import Array, Random, choose
from fedward_simulations.synthetic.course import Course, named, numbered
from fedward_simulations.synthetic.pathogens import PANEL
from fedward_simulations.synthetic.regimens import REGIMENS

# An adult's dose in grams.
_DOSES = dict(zip(PANEL, (2, 1.2, 2, 4.5, 1, 0.4, 0.4, 1), strict=True)) | {"CLR": 0.5, "MTR": 0.5, "CZO": 2}
_DRUGS = tuple(_DOSES)
_NARROW_FIRST = np.array([_DRUGS.index(drug) for drug in ("AMC", "CRO", "CIP", "TZP", "MEM", "VAN")])
# One for each of FOCI, then two more.
_INDICATIONS = (
    *("pneumonia", "urinary tract infection", "intra-abdominal infection", "cellulitis", "cholangitis"),
    *("line infection", "infection of unknown source", "surgical prophylaxis"),
)
_DECISIONS = ("continue", "stop", "change")


def treat(random: Random, course: Course, reported: Array) -> tuple[ArrowTable, ArrowTable]:
    """Prescriptions and reviews. `reported` is the hour of each stay's first susceptibility report."""
    stays, illness, size = course.stays, course.illness, len(course.stays)
    everyone = np.arange(size)
    begun = illness.noticed + random.uniform(0.5, 2, size)
    planned = np.minimum(begun + 24 * random.choice([5, 7, 10], size), course.length)
    # The first drugs are thought over once, on the second to fourth day. Not every such review is recorded.
    review = np.minimum(begun + random.uniform(30, 80, size), planned - 5)
    informed, acted = reported < review, review + random.uniform(0.5, 4, size)
    unwell = course.inflammation(everyone, review) + 0.5 * course.failure(everyone, review)
    broad = np.array([name.startswith(("MEM", "TZP")) for name in REGIMENS])[course.regimen]
    stop = 0.9 - 5 * unwell + 0.8 * ~illness.infected - 1.5 * informed + 0.02 * (review - begun - 55)
    change = -1.4 - 1.3 * unwell + 1.4 * broad + informed * np.where(course.covered, 0.8 + 1.2 * broad, 5)
    decision = choose(random, np.column_stack([np.zeros(size), stop, change]))
    ended = np.where(decision == 0, planned, acted)

    # A change is to the narrowest drug that works, if that is known; else to tablets, or for the unwell to meropenem.
    works = ~course.pathogens.resists[:, _NARROW_FIRST]
    blind = np.where(unwell > 1.3, _DRUGS.index("MEM"), _DRUGS.index("AMC"))
    second = np.where(informed & works.any(axis=1), _NARROW_FIRST[works.argmax(axis=1)], blind)
    oral = np.isin(second, (_DRUGS.index("AMC"), _DRUGS.index("CIP"))) & (unwell < 1)

    holds = np.array([[drug in name.split("+") for drug in _DRUGS] for name in REGIMENS])
    treated, first_drug = np.nonzero(holds[course.regimen] & illness.treated[:, None])
    changed, operated = np.flatnonzero(illness.treated & (decision == 2)), np.flatnonzero(~np.isnan(stays.surgery))
    indication = np.where(random.random(size) < 0.85, illness.suspected, len(_INDICATIONS) - 2)
    incision, never = stays.surgery[operated] - 0.5, np.zeros(size, bool)
    cefazolin, prophylaxis = np.full(len(operated), _DRUGS.index("CZO")), np.full(len(operated), len(_INDICATIONS) - 1)
    orders = [
        (treated, first_drug, never[treated], begun[treated], ended[treated], indication[treated]),
        (changed, second[changed], oral[changed], acted[changed], planned[changed], indication[changed]),
        (operated, cefazolin, never[operated], incision, incision, prophylaxis),
    ]
    stay, drug, by_mouth, start, end, reason = (np.concatenate(column) for column in zip(*orders, strict=True))
    dose = np.where(by_mouth, 0.5, np.array(list(_DOSES.values()))[drug]) * np.clip(stays.age[stay] / 18, 0.1, 1)
    ids = numbered("R", np.arange(len(stay)))
    prescriptions = course.facts(
        stay,
        start,
        start - 0.15,
        prescription=ids,
        stay=numbered("S", stay),
        drug=named(_DRUGS, drug),
        route=pa.array(np.where(by_mouth, "oral", "intravenous")),
        dose_grams=dose.round(2),
        end=course.clock(stay, end),
        indication=named(_INDICATIONS, reason),
    )
    row = np.flatnonzero((random.random(size) < 0.8)[treated])
    seen = treated[row]
    outcome = named(_DECISIONS, decision[seen])
    return prescriptions, course.facts(
        seen, review[seen], review[seen] + 0.25, prescription=ids.take(row), decision=outcome
    )
