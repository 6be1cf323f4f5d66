"""What needs all of a site's rows at once: repeats, when codes became known, and one row a patient."""

from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fedward_client.records.audit import Audit, count
from fedward_client.records.inputs import identifier
from fedward_client.records.model import SCHEMAS, UNRESOLVED, ArrowTable, table_of
from fedward_client.records.ordering import REPEATED, UNLISTED
from fedward_client.records.queries import sandbox
from fedward_client.records.versions import HISTORIES, versions_of

# What some tables lose or learn from others. `facts` is the table itself, and the text is why any rows go.
_STEPS = {
    # Extracts that overlap hold a stay twice: while it lasted, and once it had ended.
    "stays": (
        "that are open, where another row has their end",
        """SELECT * FROM facts AS own WHERE "end" IS NOT NULL OR NOT EXISTS (
            SELECT 1 FROM facts WHERE "end" IS NOT NULL AND patient = own.patient AND kind = own.kind
            AND time = own.time AND stay IS NOT DISTINCT FROM own.stay)""",
    ),
    # An order with no id is named by its drug and start.
    "prescriptions": (
        "",
        """SELECT * REPLACE (min(ordered) OVER (PARTITION BY patient, prescription, drug) AS ordered) FROM (
            SELECT * REPLACE (coalesce(prescription, drug || ' ' || time) AS prescription) FROM facts)""",
    ),
    # A dose belongs to the order that it names, or else to the latest of its drug that was running.
    "doses": (
        "",
        """SELECT * REPLACE (coalesce((
            SELECT arg_max(prescription, (prescription IS NOT DISTINCT FROM dose.prescription, time, prescription))
            FROM prescriptions WHERE patient = dose.patient AND drug = dose.drug AND (prescription = dose.prescription
                OR time <= dose.time AND dose.time <= coalesce("end", 'infinity') AND replaced IS NULL)
        ), concat_ws(' ', prescription, drug, time)) AS prescription) FROM facts AS dose""",
    ),
    # Without an id, what one patient had drawn at one time is one culture.
    # A blank with no result time is no growth, except in the last days of a long export, when bottles still incubate.
    "cultures": (
        "",
        f"""SELECT * REPLACE (coalesce(culture, time::VARCHAR) AS culture, pending OR incubating AS pending,
            if(incubating, '{UNRESOLVED}', organism) AS organism)
        FROM (
            SELECT *, silent AND status IS NULL AND time > max(time) OVER () - INTERVAL 5 DAYS
                AND min(time) OVER () < time - INTERVAL 30 DAYS AND count(*) OVER () >= 100 AS incubating
            FROM facts)""",
    ),
    # A result that leaves its culture, organism or isolate unsaid has those of the only isolate that fits.
    "susceptibilities": (
        "",
        """WITH matched AS (
            SELECT *, (
                SELECT list(DISTINCT {culture: culture, organism: organism::VARCHAR, isolate: isolate}) FROM cultures
                WHERE patient = own.patient AND coalesce(culture = own.culture, time = own.time)
                AND coalesce(organism = own.organism, organism IS NOT NULL AND replaced IS NULL)
                AND coalesce(isolate = own.isolate, true)) AS fits
            FROM facts AS own)
        SELECT * EXCLUDE (fits, fit) REPLACE (coalesce(culture, fit.culture, time::VARCHAR) AS culture,
            coalesce(organism, fit.organism) AS organism, coalesce(isolate, fit.isolate) AS isolate)
        FROM (SELECT *, CASE WHEN len(fits) = 1 THEN fits[1] END AS fit FROM matched)""",
    ),
    # A code belongs to the hospital stay that it names. Failing that, it belongs to any other stay that it names, and
    # to those that it lies in or leads up to by less than a day. One with no time has that of the discharge.
    "diagnoses": (
        "with no `known` time, from a stay that has not ended or is not listed",
        """WITH coded AS (
            SELECT *, (
                SELECT coalesce(max(ended) FILTER (named AND kind = 'hospital'), max(ended)) FROM (
                    SELECT kind, coalesce("end", 'infinity') AS ended, stays.stay = facts.stay AS named FROM stays
                    WHERE stays.patient = facts.patient AND delay >= 0 AND (named
                        OR stays.time <= greatest(facts.known, facts.time + INTERVAL 1 DAY) AND ended >= facts.time))
            ) AS discharge FROM facts)
        SELECT * EXCLUDE (delay, discharge) REPLACE (
            coalesce(time, discharge) AS time, greatest(known, discharge + to_microseconds(delay)) AS known)
        FROM coded WHERE discharge IS DISTINCT FROM 'infinity' AND coalesce(time, discharge) IS NOT NULL""",
    ),
}
_WITHOUT_ISOLATE = "FROM facts ANTI JOIN cultures USING (patient, culture, organism)"
_LONE_DOSES = """
    SELECT *, time AS "end", time AS planned_end, true AS single
    FROM doses ANTI JOIN prescriptions USING (patient, prescription) ORDER BY ALL"""
# Where sources disagree about a patient, the first that knows is right. Where one disagrees with itself, none of its
# answers is. An age is the patient's at `age_at`, or else at their first stay or observation.
_PATIENTS = """
    WITH first_stay AS (SELECT patient, min(time) AS time FROM stays GROUP BY ALL),
    born AS (
        SELECT patient, source, sex, death, coalesce(
            birth, coalesce(age_at, first_stay.time, seen.time) - to_microseconds((age * 365.25 * 864e8)::BIGINT)
        ) AS birth
        FROM facts LEFT JOIN first_stay USING (patient) LEFT JOIN seen USING (patient)),
    by_source AS (
        SELECT patient, source, min(death) AS death, min(sex) AS sex, min(birth) AS birth,
            coalesce(min(sex) <> max(sex), false) AS two_sexes,
            coalesce(max(birth) - min(birth) > INTERVAL 2 YEARS, false) AS two_births
        FROM born GROUP BY ALL)
    SELECT arg_min(sex, source) FILTER (NOT two_sexes) AS sex, arg_min(birth, source) FILTER (NOT two_births) AS birth,
        arg_min(death, source) AS death, bool_or(two_sexes OR two_births) AS contradicted
    FROM by_source GROUP BY patient ORDER BY patient"""


def join_facts(
    facts: dict[str, list[Any]], ids: list[str], places: NDArray[np.int32], observations: ArrowTable, audit: Audit
) -> dict[str, ArrowTable]:
    """Return every table but observations. `places` leads from a row's patient to its place in `ids`, or to -1."""
    tables = {}
    with sandbox() as (sql, _):
        for name in [*(name for name in SCHEMAS if name not in ("patients", "observations")), "patients"]:
            tables[name] = table_of(name, id=ids) if name == "patients" else table_of(name)
            if facts.get(name):
                rows = pa.concat_tables(facts.pop(name))
                patient = places[np.asarray(rows["patient"])]
                count(audit.set_aside, name, UNLISTED, np.count_nonzero(patient < 0))
                rows = rows.set_column(0, "patient", pa.array(patient)).filter(patient >= 0)
                sql.register("facts", rows)
                if name == "patients":
                    tables[name] = _patients(sql, ids, len(rows), observations, audit)
                else:
                    tables[name] = _facts(sql, name, rows, audit)
            sql.register(name, tables[name])
        if len(tables["doses"]):
            tables["prescriptions"] = _with_lone_doses(sql, tables["prescriptions"], audit)
    return tables


def _with_lone_doses(sql: duckdb.DuckDBPyConnection, prescriptions: ArrowTable, audit: Audit) -> ArrowTable:
    lone: ArrowTable = sql.sql(_LONE_DOSES).to_arrow_table()
    if not len(lone):
        return prescriptions
    audit.read["prescriptions"] = audit.read.get("prescriptions", 0) + len(lone)
    count(audit.adjusted, "prescriptions", "that are doses with no order", len(lone))
    both = pa.concat_tables([prescriptions, _typed("prescriptions", lone)]).unify_dictionaries()
    return both.sort_by([(column, "ascending") for column in ("patient", "time", "known")]).combine_chunks()


def _typed(name: str, rows: ArrowTable) -> ArrowTable:
    given = [column for column in SCHEMAS[name].names if column in rows.column_names]
    return table_of(name, **{column: rows[column].combine_chunks() for column in given})


def _facts(sql: duckdb.DuckDBPyConnection, name: str, rows: Any, audit: Audit) -> ArrowTable:
    if name in _STEPS:
        reason, query = _STEPS[name]
        before, rows = len(rows), sql.sql(query).to_arrow_table()
        count(audit.set_aside, name, reason, before - len(rows))
        sql.register("facts", rows)
    if name == "cultures":
        what = "from the export's last five days with no result and no result time, read as pending"
        count(audit.adjusted, name, what, np.count_nonzero(rows["incubating"]))
    if name == "susceptibilities":
        what = "that fit no one isolate in `cultures`, and so label no case: check their culture, time and organism"
        count(audit.adjusted, name, what, sql.sql(_WITHOUT_ISOLATE).shape[0])
    if name in HISTORIES:
        return _typed(name, versions_of(sql, name, audit))
    others = ", ".join(identifier(column) for column in rows.column_names[3:])
    query = f"SELECT patient, time, min(known) AS known, {others} FROM facts GROUP BY ALL ORDER BY ALL"
    distinct: ArrowTable = sql.sql(query).to_arrow_table()
    count(audit.set_aside, name, REPEATED, len(rows) - len(distinct))
    return _typed(name, distinct)


def _patients(sql: duckdb.DuckDBPyConnection, ids: list[str], rows: int, observations: Any, audit: Audit) -> ArrowTable:
    patient = np.asarray(observations["patient"])
    starts = np.searchsorted(patient, np.arange(len(ids) + 1, dtype=np.int32))
    sql.register("seen", observations.select(["patient", "time"]).take(starts[:-1][np.diff(starts) > 0]))
    found: ArrowTable = sql.sql(_PATIENTS).to_arrow_table()
    count(audit.set_aside, "patients", "that repeat a patient, and add what they know", rows - len(found))
    contradicted = np.count_nonzero(found["contradicted"])
    count(audit.adjusted, "patients", "whose rows disagree on sex or birth, read as missing", contradicted)
    return table_of("patients", id=ids, **{name: found[name].combine_chunks() for name in ("sex", "birth", "death")})
