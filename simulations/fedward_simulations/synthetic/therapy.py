"""Prescriptions, the doses given, and an infection specialist's reviews of them."""

import numpy as np
import pyarrow as pa

from fedward_client.records.model import ArrowTable
from fedward_simulations.synthetic.chance import Array, Random, choose, spread_out
from fedward_simulations.synthetic.course import Course, named, numbered
from fedward_simulations.synthetic.pathogens import PANEL
from fedward_simulations.synthetic.regimens import REGIMENS

# An adult's dose in grams.
_DOSES = dict(zip(PANEL, (2, 1.2, 2, 4.5, 1, 0.4, 0.4, 1), strict=True)) | {"CLR": 0.5, "MTR": 0.5, "CZO": 2}
_DRUGS = tuple(_DOSES)
_HOURS_APART = np.array([{"AMP": 6, "CRO": 24, "GEN": 24, "CIP": 12, "VAN": 12, "CLR": 12}.get(d, 8) for d in _DRUGS])
_NARROW_FIRST = np.array([_DRUGS.index(drug) for drug in ("AMC", "CRO", "CIP", "TZP", "MEM", "VAN")])
# One for each of FOCI, then two more.
_INDICATIONS = (
    *("pneumonia", "urinary tract infection", "intra-abdominal infection", "cellulitis", "cholangitis"),
    *("line infection", "infection of unknown source", "surgical prophylaxis"),
)
_DECISIONS = ("continue", "stop", "change")


def treat(random: Random, course: Course, reported: Array) -> dict[str, ArrowTable]:
    """Prescriptions, doses and reviews. `reported` is the hour of each stay's first susceptibility report."""
    stays, illness, size = course.stays, course.illness, len(course.stays)
    everyone = np.arange(size)
    begun = illness.noticed + random.uniform(0.5, 2, size)
    days = random.choice([5, 7, 10, np.nan], size, p=[0.3, 0.35, 0.2, 0.15])  # Some orders have no stop date.
    intended = begun + 24 * days
    planned = np.fmin(intended, course.length)
    # The first drugs are thought over once, on the second to fourth day. Not every such review is recorded.
    review = np.minimum(begun + random.uniform(30, 80, size), planned - 5)
    informed, acted = reported < review, review + random.uniform(0.5, 4, size)
    unwell = course.inflammation(everyone, review) + 0.5 * course.failure(everyone, review)
    broad = np.array([name.startswith(("MEM", "TZP")) for name in REGIMENS])[course.regimen]
    stop = (
        0.9
        - 5 * unwell
        + 0.8 * ~illness.infected
        - 1.5 * informed
        + 0.02 * (review - begun - 55)
        + 0.5 * np.isnan(days)
    )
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
        (treated, first_drug, never[treated], begun[treated], intended[treated], ended[treated], indication[treated]),
        (
            changed,
            second[changed],
            oral[changed],
            acted[changed],
            intended[changed],
            planned[changed],
            indication[changed],
        ),
        (operated, cefazolin, never[operated], incision, incision, incision, prophylaxis),
    ]
    stay, drug, by_mouth, start, until, end, reason = (np.concatenate(column) for column in zip(*orders, strict=True))
    dose = np.where(by_mouth, 0.5, np.array(list(_DOSES.values()))[drug]) * np.clip(stays.age[stay] / 18, 0.1, 1)
    ids, route = numbered("R", np.arange(len(stay))), np.where(by_mouth, "oral", "intravenous")
    drugs = pa.table({"prescription": ids, "drug": named(_DRUGS, drug), "route": route, "dose_grams": dose.round(2)})

    def facts(order: Array, hours: Array, known: Array, **columns: object) -> ArrowTable:
        given = dict(zip(drugs.column_names, drugs.take(order).columns, strict=True))
        return course.facts(stay[order], hours, known, **given, **columns)

    # An order that is cut short gets a second version, with its new stop.
    cut = np.flatnonzero(end != until)
    order, written = np.append(np.arange(len(stay)), cut), np.append(start - 0.15, end[cut])
    stops = course.clock(stay[order], np.append(until, end[cut]))
    columns = {"stay": numbered("S", stay[order]), "indication": named(_INDICATIONS, reason[order])}
    prescriptions = facts(order, start[order], written, planned_end=stops, **columns)
    order, turn = spread_out(1 + ((end - start) // _HOURS_APART[drug]).astype(int))
    given = start[order] + turn * _HOURS_APART[drug[order]]
    doses = facts(order, given, given + 0.1)
    row = np.flatnonzero((random.random(size) < 0.8)[treated])
    seen = treated[row]
    outcome = named(_DECISIONS, decision[seen])
    reviews = course.facts(seen, review[seen], review[seen] + 0.25, prescription=ids.take(row), decision=outcome)
    return {"prescriptions": prescriptions, "doses": doses, "reviews": reviews}
