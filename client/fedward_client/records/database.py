"""A live SQL database as an export. Its tables are read as text, so that one source serves both files and databases."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
import sqlalchemy as sql
from sqlalchemy.exc import DBAPIError, NoSuchModuleError, SQLAlchemyError

from fedward_client.records.inputs import Piece, Stage
from fedward_client.records.source import Input, Source
from fedward_shared.errors import FedwardError
from fedward_shared.table import fold

_BATCH_ROWS = 50_000


@contextmanager
def connected(source: Source) -> Iterator[sql.Connection]:
    """Yield one transaction, never committed. On PostgreSQL it is read-only, and sees one moment in every table."""
    try:
        url = sql.make_url(source.database or "")
    except (SQLAlchemyError, ValueError):
        raise FedwardError("database: this is not a URL. Write it as postgresql://USER@HOST:PORT/NAME.") from None
    if "@" in (url.host or ""):
        raise FedwardError("database: the URL has two @ signs. Give the password through `password_variable`.")
    if source.password_variable:
        if source.password_variable not in os.environ:
            raise FedwardError("password_variable: no environment variable has that name. Set it to the password.")
        url = url.set(password=os.environ[source.password_variable])
    options: dict[str, Any] = {"stream_results": True, "no_parameters": True}
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() == "postgresql":
        options |= {"postgresql_readonly": True, "isolation_level": "REPEATABLE READ"}
    try:
        connection = sql.create_engine(url, poolclass=sql.NullPool).connect()
    except (ImportError, NoSuchModuleError):
        raise FedwardError(f"database: there is no Python driver for {url.drivername} here. Install one.") from None
    except SQLAlchemyError as error:
        # A driver's own words can repeat the URL, so only their kind is passed on.
        refused = "authentication" in str(error) or "password" in str(error)
        cause = "it refused the user or password" if refused else "it cannot be reached, or has no such database"
        raise FedwardError(f"database: {cause}. Check `database` and `password_variable`.") from None
    with connection:
        yield connection.execution_options(**options)


def fetch(connection: sql.Connection, name: str, entry: Input, stage: Stage) -> list[Piece]:
    """Copy an input's rows to the stage. A table that is not there gives no piece."""
    place = f"the database's {entry.table or name}"
    try:
        if entry.query:
            result = connection.exec_driver_sql(entry.query)
        elif (select := _select(connection, entry.table or name, entry)) is not None:
            result = connection.execute(select)
        else:
            return []
        names = list(result.keys())
        schema = pa.schema(dict.fromkeys(names, pa.string()))
        batches = (
            pa.record_batch([list(map(_text, column)) for column in zip(*rows, strict=True)], schema=schema)
            for rows in result.partitions(_BATCH_ROWS)
        )
        if len(schema) < len(names):
            raise FedwardError(f"{place}: two columns have one name. Rename one in the query.")
        return [stage.batches(schema, batches, place)]
    except DBAPIError as error:
        connection.rollback()
        # Class 42 is about the query's own words. Other messages can quote a patient's value.
        state = getattr(error.orig, "sqlstate", None) or ""
        cause = str(error.orig).splitlines()[0] if state.startswith("42") else type(error.orig).__name__
        raise FedwardError(f"{place} cannot be read ({cause}). Check the query, and the user's rights.") from None


def _select(connection: sql.Connection, table: str, entry: Input) -> Any | None:
    schema, _, name = table.rpartition(".")
    catalogue = sql.inspect(connection)
    present = [*catalogue.get_table_names(schema or None), *catalogue.get_view_names(schema or None)]
    name = next((own for own in present if own != name and fold(own) == fold(name) and name not in present), name)
    if not catalogue.has_table(name, schema or None):
        return None
    columns = [column["name"] for column in catalogue.get_columns(name, schema or None)]
    wanted = [column for column in columns if fold(column) in set(map(fold, entry.declared))] or columns
    return sql.select(sql.table(name, *map(sql.column, wanted), schema=schema or None))


def _text(cell: object) -> str | None:
    return None if cell is None else json.dumps(cell, default=str) if isinstance(cell, dict | list) else str(cell)
