"""The hospital's register of patients and of where they lay."""

import numpy as np
import pyarrow as pa

from fedward_client.records.model import ArrowTable
from fedward_simulations.synthetic.admissions import HOMES
from fedward_simulations.synthetic.chance import Random
from fedward_simulations.synthetic.course import YEAR_HOURS, Course, named, numbered

_ETHNICITIES = {"white": 0.45, "black": 0.2, "asian": 0.2, "mixed": 0.1, "other": 0.05}


def patients(course: Course) -> ArrowTable:
    stays = course.stays
    first = np.flatnonzero(stays.number == 0)
    last = np.append(first[1:], len(stays)) - 1
    return pa.table(
        {
            "patient": stays.patient[first],
            "sex": named(("male", "female"), stays.female[first].astype(int)),
            "birth": course.clock(first, -stays.age[first] * YEAR_HOURS),
            "death": pa.array(course.clock(last, course.length[last]), mask=~course.died[last]),
        }
    )


def attributes(random: Random, course: Course) -> ArrowTable:
    """What the desk asks at a patient's first admission. Ethnicity bears on nothing."""
    first = np.flatnonzero(course.stays.number == 0)
    ethnicity = random.choice(len(_ETHNICITIES), len(first), p=list(_ETHNICITIES.values()))
    answers = {"ethnicity": named(_ETHNICITIES, ethnicity), "living_conditions": named(HOMES, course.stays.home[first])}
    arrival = np.zeros(len(first))
    return pa.concat_tables(
        course.facts(first, arrival, arrival, name=pa.repeat(name, len(first)), value=values).filter(
            random.random(len(first)) < 0.9
        )
        for name, values in answers.items()
    )


def stays(course: Course) -> ArrowTable:
    """Each hospital stay, and the parts that fill it: emergency room, ward, intensive care, and ward again."""
    admitted, urgent = np.zeros(len(course.stays)), course.stays.urgent
    bedded = np.fmin(4.0 * urgent, course.icu_start)
    service = np.where(course.stays.age < 18, 2, ~np.isnan(course.stays.surgery) & ~urgent)
    wards, units = ("medicine", "surgery", "paediatrics"), ("MICU", "SICU", "PICU")
    parts = [
        ("S", "hospital", wards, admitted, course.length),
        ("E", "emergency", ("emergency",) * 3, admitted, bedded),
        ("W", "ward", wards, bedded, np.fmin(course.icu_start, course.length)),
        ("I", "icu", units, course.icu_start, course.icu_end),
        ("X", "ward", wards, course.icu_end, course.length),
    ]
    tables = []
    for prefix, kind, names, start, end in parts:
        stay = np.flatnonzero(end - start > 0.05)
        columns = {"stay": numbered(prefix, stay), "kind": pa.repeat(kind, len(stay))}
        columns |= {"end": course.clock(stay, end[stay]), "ward": named(names, service[stay]), "urgent": urgent[stay]}
        # In order of arrival, so that patients who are there together seldom share one.
        beds = (np.argsort(np.argsort(course.start[stay] + start[stay])) % 99 + 1).astype(str)
        columns["bed"] = pa.array(beds, pa.string(), mask=np.full(len(stay), kind == "hospital"))
        tables.append(course.facts(stay, start[stay], start[stay], **columns))
    return pa.concat_tables(tables)
