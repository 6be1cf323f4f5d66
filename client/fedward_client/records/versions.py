"""Which row of an order, a culture or a susceptibility test takes the place of which, and when."""

from typing import NamedTuple

import duckdb

from fedward_client.records.audit import Audit, count
from fedward_client.records.inputs import identifier
from fedward_client.records.model import SCHEMAS, ArrowTable
from fedward_client.records.ordering import REPEATED, WITHDRAWN


class _History(NamedTuple):
    """Each of `rules` says when a row `other` replaces a row `own` of the same `key`. They are applied in order."""

    key: str
    rules: tuple[str, ...]


# `status` is corrected, withdrawn or null, and `stated` is whether the export gave `known`. A correction at an unknown
# time still comes after what it corrects.
_LATER = """(other.known > own.known
    OR other.status IS NOT NULL AND own.status IS NULL AND (other.known = own.known OR NOT other.stated))"""
_ONE_ISOLATE = "coalesce(other.isolate = own.isolate, true)"
_GROWTH = "other.organism IS NOT NULL AND NOT other.pending AND other.status IS DISTINCT FROM 'withdrawn'"

HISTORIES = {
    # Without an id, an order that was cancelled and the one written in its place have the same drug and start.
    "prescriptions": _History(
        "patient, prescription, drug",
        (
            f"""{_LATER} AND (other.stated OR other.status IS NOT NULL)
            AND (other.named OR other.stated AND other.known > own.known)""",
            # Extracts that overlap hold an order twice: while it was open, and once it had ended.
            """other.time = own.time AND other.known = own.known AND other.status IS NULL
            AND own."end" IS NULL AND other."end" IS NOT NULL""",
        ),
    ),
    "cultures": _History(
        "patient, culture, specimen",
        (
            f"""{_LATER} AND {_ONE_ISOLATE} AND NOT other.pending AND CASE other.status
                WHEN 'withdrawn' THEN other.organism = own.organism
                    OR other.organism IS NULL AND other.stated AND other.known > own.known
                WHEN 'corrected' THEN true
                ELSE other.isolate = own.isolate AND other.organism IS NOT NULL END""",
            # What grows in one bottle outweighs the other's silence, and a name outweighs a Gram stain.
            f"""own.organism IS NULL AND {_GROWTH}
            OR own.pending AND NOT other.pending AND other.status IS DISTINCT FROM 'withdrawn'
            OR own.gram = other.stain AND {_ONE_ISOLATE} AND {_GROWTH}""",
            # A later name settles what a preliminary report took the growth for, or named only by its genus.
            f"""other.known > own.known AND other.genus IS NOT NULL AND {_ONE_ISOLATE} AND {_GROWTH}
            AND (own.preliminary AND NOT other.preliminary OR own.organism = other.genus)""",
        ),
    ),
    "susceptibilities": _History("patient, culture, organism, isolate, drug", (_LATER,)),
}

_REPLACE = """
    CREATE OR REPLACE TEMP TABLE versions AS
    SELECT * REPLACE (least(replaced, (
        SELECT min(greatest(other.known, own.known)) FROM versions AS other
        WHERE {same} AND ({rule}) AND coalesce(other.replaced > greatest(other.known, own.known), true))) AS replaced)
    FROM versions AS own"""
# A result goes with its isolate, if an amended report has struck that out.
_OF_STRUCK_ISOLATES = """
    CREATE OR REPLACE TEMP TABLE versions AS
    SELECT versions.* REPLACE (least(replaced, struck) AS replaced) FROM versions LEFT JOIN (
        SELECT patient, culture, organism::VARCHAR AS organism, max(replaced) AS struck FROM cultures
        GROUP BY ALL HAVING count(replaced) = count(*)) USING (patient, culture, organism)"""
# Versions that say the same, with no gap between them, are one.
_MERGE = """
    WITH marked AS (
        SELECT *, coalesce(known > max(coalesce(replaced, 'infinity')) OVER (
            PARTITION BY {content} ORDER BY known ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), false) AS gap
        FROM visible),
    runs AS (SELECT *, sum(gap::INTEGER) OVER (PARTITION BY {content} ORDER BY known) AS run FROM marked)
    SELECT {content}, min(known) AS known, CASE WHEN count(replaced) = count(*) THEN max(replaced) END AS replaced
    FROM runs GROUP BY {content}, run ORDER BY patient, time, known, {content}"""


def versions_of(sql: duckdb.DuckDBPyConnection, name: str, audit: Audit) -> ArrowTable:
    """Return the rows of `facts` that could ever be seen, each with the time when it was replaced."""
    key, rules = HISTORIES[name]
    same = " AND ".join(f"other.{column} IS NOT DISTINCT FROM own.{column}" for column in key.split(", "))
    sql.execute("CREATE OR REPLACE TEMP TABLE versions AS SELECT *, NULL::TIMESTAMP AS replaced FROM facts")
    for rule in rules:
        sql.execute(_REPLACE.format(same=same, rule=rule))
    if name == "susceptibilities":
        sql.execute(_OF_STRUCK_ISOLATES)
    sql.execute("CREATE OR REPLACE TEMP VIEW standing AS FROM versions WHERE status IS DISTINCT FROM 'withdrawn'")
    sql.execute("CREATE OR REPLACE TEMP VIEW visible AS FROM standing WHERE coalesce(replaced > known, true)")
    content = ", ".join(identifier(column) for column in SCHEMAS[name].names if column not in ("known", "replaced"))
    merged: ArrowTable = sql.sql(_MERGE.format(content=content)).to_arrow_table()
    every, standing, seen = (sql.table(view).shape[0] for view in ("versions", "standing", "visible"))
    count(audit.set_aside, name, WITHDRAWN, every - standing)
    count(audit.set_aside, name, "that another row had replaced before they were known", standing - seen)
    count(audit.set_aside, name, REPEATED, seen - len(merged))
    return merged
