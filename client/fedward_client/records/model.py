"""Records: the few typed tables that stand between a hospital's export and everything else."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

ArrowTable = Any  # pyarrow ships no types.

TIME = pa.timestamp("us")  # UTC, without a zone.
NAME = pa.dictionary(pa.int16(), pa.string())  # A name from the shared vocabulary.
TEXT = pa.string()

# `patient` is a row of the patients table. `time` is when the fact happened, and `known` when it could first be
# seen, never null. A fact with only a date is known at that day's end.
_FACT = {"patient": pa.int32(), "time": TIME, "known": TIME}

SCHEMAS = {
    # `sex` is female, male or null.
    "patients": pa.schema({"id": TEXT, "sex": NAME, "birth": TIME, "death": TIME}),
    # `kind` is hospital, emergency, icu or ward. `end` is null while the stay lasts, and is known only from then on.
    "stays": pa.schema(_FACT | {"stay": TEXT, "kind": NAME, "end": TIME, "ward": TEXT, "urgent": pa.bool_()}),
    # `value` is in the concept's unit and within its limits. `replaced` is when a correction became known, if any did.
    "observations": pa.schema(_FACT | {"concept": NAME, "value": pa.float32(), "replaced": TIME}),
    # Antibacterials. `time` is the start and `known` the order. `route` is intravenous, intramuscular, oral or other.
    "prescriptions": pa.schema(
        _FACT
        | {"prescription": TEXT, "stay": TEXT, "drug": NAME, "route": NAME, "dose_grams": pa.float32(), "end": TIME}
        | {"indication": TEXT}
    ),
    # A row an isolate, or one with no organism. The draw can be seen from `time`, and the organism from `known`.
    "cultures": pa.schema(_FACT | {"culture": TEXT, "specimen": NAME, "organism": NAME}),
    # `result` is S, I or R.
    "susceptibilities": pa.schema(_FACT | {"culture": TEXT, "organism": NAME, "drug": NAME, "result": NAME}),
    # `code` is in upper case without dots. `edition` is icd-10, icd-10-cm, icd-10-gm or icd-9-cm.
    "diagnoses": pa.schema(_FACT | {"stay": TEXT, "code": TEXT, "edition": NAME}),
    # `code` is the site's own, and `group` the shared group that it maps to, if any.
    "procedures": pa.schema(_FACT | {"stay": TEXT, "code": TEXT, "group": NAME}),
    "notes": pa.schema(_FACT | {"text": pa.large_string()}),
    # `decision` is stop, change or continue.
    "reviews": pa.schema(_FACT | {"prescription": TEXT, "decision": NAME}),
}


@dataclass(frozen=True)
class Records:
    """One site's tables, as in `SCHEMAS`. Patients are sorted by id, and facts by patient, time and known."""

    patients: ArrowTable
    stays: ArrowTable
    observations: ArrowTable
    prescriptions: ArrowTable
    cultures: ArrowTable
    susceptibilities: ArrowTable
    diagnoses: ArrowTable
    procedures: ArrowTable
    notes: ArrowTable
    reviews: ArrowTable
