"""The rows of every table but observations, from a source's columns to the record model's."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedward_client.records.names import OTHER, UNKNOWN, is_no_result
from fedward_client.records.numbers import BLANK, BOUND, NUMBER
from fedward_client.records.rows import UNREADABLE_TIME, Rows
from fedward_client.records.times import Instants
from fedward_client.records.units import unit_key
from fedward_client.tables.files import Column
from fedward_shared.arrays import Bools
from fedward_shared.errors import FedwardError
from fedward_shared.vocabulary.procedures import SYSTEMS, procedure_group
from fedward_shared.vocabulary.spelling import bare_code

Columns = dict[str, Any]

_GRAMS = {"g": 1.0, "mg": 1e-3, "ug": 1e-6}
_MAX_AGE = 150


def _null(column: Column) -> Bools:
    return np.asarray(column.is_null())


def _fact(rows: Rows, *required: str, planned: bool = False) -> Columns:
    rows.require(*required)
    patient = rows.patients()
    time, known = rows.when(rows.reader.delay(rows.table), planned)
    return {"patient": patient, "time": time.start, "known": known}


def _needed(rows: Rows, name: str) -> Column:
    """Return the shared names of a column without which a row says nothing."""
    names, unknown = rows.names(name)
    rows.drop(unknown, f"with an unknown {name}" + " (only antibacterials are kept)" * (name == "drug"))
    rows.drop(_null(names), f"with no {name}, or one that is mapped to none")
    return names


def _optional(rows: Rows, name: str, otherwise: str | None = None) -> Column:
    names, unknown = rows.names(name)
    rows.note(unknown, f"with an unknown {name}, read as {otherwise or 'missing'}")
    return pc.if_else(unknown, pa.scalar(otherwise, names.type), names)


def _end(rows: Rows) -> Instants:
    end = rows.times("end")
    rows.drop(end.unreadable, UNREADABLE_TIME)
    return end.end


def _flag(rows: Rows, name: str) -> Column:
    numbers = rows.numbers(name)
    clear = np.isin(numbers.values, [0, 1])
    rows.note(~clear & (numbers.kinds != BLANK), f"with `{name}` neither yes nor no, read as missing")
    return pa.array(numbers.values == 1, mask=~clear)


def _patients(rows: Rows) -> Columns:
    patient, birth, death, age_at = rows.patients(), rows.times("birth"), rows.times("death"), rows.times("age_at")
    rows.note(birth.unreadable | death.unreadable | age_at.unreadable, f"{UNREADABLE_TIME}, read as missing")
    age, (texts, places) = rows.numbers("age"), rows.texts("age")
    # De-identified exports write "> 89" or "90+" for the oldest.
    years = np.fmax(
        age.values, np.array([int(t[:-1]) if re.fullmatch(r"\d\d\+", t) else np.nan for t in texts])[places]
    )
    above = np.array([text[:1] in (">", "o", "O", "a", "A") and "=" not in text for text in texts])[places]
    years = years + (above & (age.kinds == BOUND))
    usable = (years >= 0) & (years <= _MAX_AGE) & ~(age_at.unreadable)
    rows.note(usable & (age.kinds != NUMBER), "with an age such as > 89, read as the nearest that fits")
    rows.note(~usable & (age.kinds != BLANK), "with an unreadable age, read as missing")
    return {
        "patient": patient,
        "sex": _optional(rows, "sex"),
        "birth": birth.start,
        "death": death.end,
        "age": pa.array(years, mask=~usable),
        "age_at": age_at.start,
    }


def _stays(rows: Rows) -> Columns:
    columns, end, (kind, unknown) = _fact(rows, planned=True), _end(rows), rows.names("kind")
    rows.drop(unknown | (_null(kind) & ~_null(rows.text("kind"))), "with an unknown kind, or one mapped to none")
    rows.drop(end < columns["time"], "that end before they start")
    columns |= {"stay": rows.text("stay"), "kind": pc.fill_null(kind, "hospital"), "end": end}
    return columns | {"ward": rows.text("ward"), "urgent": _flag(rows, "urgent")}


def _prescriptions(rows: Rows) -> Columns:
    columns, drug = _fact(rows, "drug", planned=True), _needed(rows, "drug")
    end, given = _end(rows), pc.fill_null(_flag(rows, "given"), False)
    # An order that is stopped before its first dose still shows that infection was suspected.
    backwards = end < columns["time"]
    rows.note(backwards, "that stop before they start, read as stopping at their start")
    grams, dose, (units, places) = rows.numbers("dose_grams"), rows.numbers("dose"), rows.texts("dose_unit")
    factors = np.array([_GRAMS.get(unit_key(unit), np.nan) for unit in units])[places]
    weight = np.where(grams.kinds == BLANK, dose.values * factors, grams.values)
    usable = (weight >= 0) & (weight < 1000)
    rows.note(~usable & ((grams.kinds != BLANK) | (dose.kinds != BLANK)), "whose dose is not a mass, read as missing")
    return columns | {
        "prescription": rows.text("prescription"),
        "stay": rows.text("stay"),
        "drug": drug,
        "route": _optional(rows, "route"),
        "dose_grams": pa.array(np.where(usable, weight, 0).astype(np.float32), mask=~usable),
        "end": np.where(backwards | (np.asarray(given) & np.isnat(end)), columns["time"], end),
        "indication": rows.text("indication"),
        "given": given,
    }


def _isolates(rows: Rows, *required: str) -> Columns:
    columns, (texts, places) = _fact(rows, *required), rows.texts("organism")
    rows.drop(np.array([is_no_result(text) for text in texts])[places], "that are cancelled or pending")
    # Without an id, what one patient had drawn at one time is one culture.
    drawn = pc.binary_join_element_wise(rows.text("patient"), _text(columns["time"]), _text([" "])[0])
    culture = pc.coalesce(rows.text("culture"), drawn)
    return columns | {
        "culture": culture,
        "organism": _optional(rows, "organism", OTHER),
        "isolate": rows.text("isolate"),
    }


def _text(values: Any) -> Column:
    return pa.array(values).cast(pa.large_string())


def _cultures(rows: Rows) -> Columns:
    # Without the organism's column, every culture would read as negative.
    columns, time = _isolates(rows, "specimen", "organism"), rows.times("time")
    return columns | {"specimen": _optional(rows, "specimen", OTHER), "only_date": time.start < time.end}


def _susceptibilities(rows: Rows) -> Columns:
    return _isolates(rows, "drug", "result") | {"drug": _needed(rows, "drug"), "result": _needed(rows, "result")}


def _diagnoses(rows: Rows) -> Columns:
    columns, (codes, places), reader = _fact(rows, "code"), rows.texts("code"), rows.reader
    code = _text([bare_code(code) or None for code in codes]).take(places)
    rows.drop(_null(code), "with no code")
    usual = reader.names.of("edition", reader.source.options.get("icd_edition") or "")
    edition, unknown = rows.names("edition")
    if usual is UNKNOWN or (rows.keep & (unknown | (_null(edition) & (usual is None)))).any():
        raise FedwardError(
            "diagnoses: an edition is missing or unknown, and codes such as R65.1 mean opposite things in different "
            "ones. Give icd-10, icd-10-cm, icd-10-gm or icd-9-cm in an `edition` column, or for all rows as "
            "`options: {icd_edition: icd-10}`."
        )
    # Codes are written after discharge, so without a stated time one waits for the end of its stay.
    stated = rows.times("known").end >= columns["time"]
    columns |= {"delay": np.where(stated, -1, reader.delay("diagnoses").astype(np.int64)), "stay": rows.text("stay")}
    return columns | {"code": code, "edition": pc.fill_null(edition, pa.scalar(usual, edition.type))}


def _procedures(rows: Rows) -> Columns:
    columns, source, code = _fact(rows, "code"), rows.reader.source, rows.text("code")
    system = pc.utf8_lower(pc.fill_null(rows.text("system"), source.options.get("procedure_system") or ""))
    pairs = pc.dictionary_encode(pc.binary_join_element_wise(system, pc.fill_null(code, ""), _text(["\n"])[0]))
    groups = []
    for own, _, text in (pair.partition("\n") for pair in pairs.dictionary.to_pylist()):
        groups.append(rows.reader.names.own("group", text, procedure_group(text, own) if own in SYSTEMS else None))
    group = pc.coalesce(_optional(rows, "group"), _text(groups).take(pairs.indices))
    rows.drop(_null(code) & _null(group), "with no code")
    listed = np.asarray(pc.is_in(system, _text(SYSTEMS)))
    rows.note(_null(group) & ~listed, f"in no group, and in none of the systems {', '.join(SYSTEMS)}")
    return columns | {"stay": rows.text("stay"), "code": code, "group": group}


def _notes(rows: Rows) -> Columns:
    columns, text = _fact(rows, "text"), rows.text("text")
    rows.drop(_null(text), "with no text")
    return columns | {"text": text}


def _reviews(rows: Rows) -> Columns:
    return _fact(rows, "decision") | {"prescription": rows.text("prescription"), "decision": _needed(rows, "decision")}


READERS: dict[str, Callable[[Rows], Columns]] = {
    "patients": _patients,
    "stays": _stays,
    "prescriptions": _prescriptions,
    "cultures": _cultures,
    "susceptibilities": _susceptibilities,
    "diagnoses": _diagnoses,
    "procedures": _procedures,
    "notes": _notes,
    "reviews": _reviews,
}


def read_facts(rows: Rows) -> Any:
    """Return the rows that are kept, as an Arrow table."""
    columns = READERS[rows.table](rows)
    return pa.table(columns).filter(rows.keep)
