"""Diagnosis and procedure codes, which coders give after discharge, and not always rightly."""

import numpy as np
import pyarrow as pa

from fedward_client.records.model import ArrowTable
from fedward_shared.vocabulary.diagnoses import EDITIONS
from fedward_simulations.synthetic.chance import Array, Random
from fedward_simulations.synthetic.course import Course, named, numbered
from fedward_simulations.synthetic.dials import Dials
from fedward_simulations.synthetic.illness import FOCI

# A code in each of EDITIONS.
DIAGNOSES = {
    "lungs": "J18.9 J18.9 J18.9 486",
    "urogenital": "N39.0 N39.0 N39.0 599.0",
    "gastrointestinal": "K65.0 K65.0 K65.0 567.21",
    "skin": "L03.9 L03.90 L03.9 682.9",
    "bile": "K83.0 K83.09 K83.08 576.1",
    "vessels": "T80.2 T80.211A T80.2 999.31",
    "sepsis": "A41.9 A41.9 A41.9 038.9",
    "septic_shock": "R57.2 R65.21 R57.2 785.52",
    "sterile_inflammation": "R65.2 R65.10 R65.2 995.93",
    "kidney_failure": "N17.9 N17.9 N17.99 584.9",
    "diabetes": "E11.9 E11.9 E11.90 250.00",
    "cancer": "C18.9 C18.9 C18.9 153.9",
    "heart_failure": "I50.9 I50.9 I50.9 428.0",
    "chronic_lung_disease": "J44.9 J44.9 J44.99 496",
    "chronic_kidney_disease": "N18.9 N18.9 N18.9 585.9",
    "immunodeficiency": "D84.9 D84.9 D84.9 279.3",
    "arthrosis": "M16.9 M16.9 M16.9 715.95",
    "obstruction": "K56.6 K56.609 K56.6 560.9",
    "angina": "I20.0 I20.0 I20.0 411.1",
    "collapse": "R55 R55 R55 780.2",
}
# The hospital's own code, then those of ICD-10-PCS, OPS and ICD-9-CM, which go with the other three editions.
PROCEDURES = {
    "orthopaedic_surgery": "OP10 0SR90JZ 5-820.00 81.51",
    "abdominal_surgery": "OP20 0DTF0ZZ 5-455.41 45.73",
    "central_line": "PR01 02HV33Z 8-831.0 38.93",
    "urinary_catheter": "PR02 0T9B70Z 8-133.0 57.94",
    "ventilation": "PR03 5A1945Z 8-701 96.71",
    "dialysis": "PR04 5A1D70Z 8-854.2 39.95",
}


def code_stays(random: Random, dials: Dials, course: Course) -> tuple[ArrowTable, ArrowTable]:
    """Diagnoses and procedures."""
    stays, illness, size = course.stays, course.illness, len(course.stays)
    coded = course.length + random.uniform(1, 72, size)
    operated, either = ~np.isnan(stays.surgery), random.random(size) < 0.5
    medical = ~operated & ~(illness.infected & ~illness.hospital_onset)
    chances = {focus: 0.88 * (illness.infected & (illness.focus == index)) for index, focus in enumerate(FOCI)}
    chances |= {name: 0.85 * present for name, present in stays.conditions.items()}
    chances |= {
        "sepsis": np.where(illness.septic, 0.8, 0.03 * illness.treated + 0.2 * illness.bacteraemic),
        "septic_shock": 0.8 * (illness.septic & (illness.failure > 1.9)),
        "sterile_inflammation": 0.2 * (~illness.infected & (illness.inflammation > 0)),
        "kidney_failure": 0.35 * illness.failure,
        "arthrosis": operated & either,
        "obstruction": operated & ~either,
        "angina": medical & either,
        "collapse": medical & ~either,
    }
    stay, which = np.nonzero(random.random((size, len(DIAGNOSES))) < np.column_stack([chances[n] for n in DIAGNOSES]))
    columns = {"stay": numbered("S", stay), "code": _codes(DIAGNOSES, dials, which)}
    columns["edition"] = pa.repeat(dials.edition, len(stay))
    diagnoses = course.facts(stay, course.length[stay], coded[stay], **columns)

    fitted, supported = np.fmax(stays.surgery, 3), np.fmax(course.icu_start, illness.noticed) + 4
    in_icu = course.in_icu(np.arange(size), supported)
    done = [operated & either, operated & ~either, stays.central_line, stays.urinary_catheter]
    done += [in_icu & (illness.failure > 1.7), in_icu & (illness.failure > 2.3)]
    stay, which = np.nonzero(np.column_stack(done))
    hours = np.where(which < 4, fitted[stay], supported[stay])
    columns = {"stay": numbered("S", stay), "code": _codes(PROCEDURES, dials, which), "group": named(PROCEDURES, which)}
    return diagnoses, course.facts(stay, hours, coded[stay], **columns)


def _codes(table: dict[str, str], dials: Dials, which: Array) -> object:
    return named([codes.split()[EDITIONS.index(dials.edition)] for codes in table.values()], which)
