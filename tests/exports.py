"""Small exports for tests, written as text."""

from datetime import datetime
from textwrap import dedent

import yaml

from fedward_client.records.model import SCHEMAS
from fedward_client.records.reading import read_audited

NOON = "2024-01-10 12:00"


def write_site(folder, settings=None, **tables):
    """Write each table as CSV, and a site.yaml that extends `plain` unless it says otherwise."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in tables.items():
        (folder / f"{name}.csv").write_text(dedent(text).lstrip(), encoding="utf-8")
    (folder / "site.yaml").write_text(yaml.safe_dump({"source": "plain"} | (settings or {}), sort_keys=False))
    return folder


def read_site(folder, settings=None, **tables):
    """Return the records and the audit, having checked that every row is accounted for."""
    records, audit = read_audited(write_site(folder, settings, **tables))
    for name, read in audit.read.items():
        assert read == len(getattr(records, name)) + sum(audit.set_aside.get(name, {}).values()), name
    return records, audit


def results(code, *cells):
    """Observations of one code a minute apart. A cell is a value, or a value and its unit."""
    pairs = [(cell, "") if isinstance(cell, str) else cell for cell in cells]
    rows = [f'1,2024-01-10 12:{i:02},{code},"{value}",{unit}' for i, (value, unit) in enumerate(pairs)]
    return "\n".join(["patient,time,code,value,unit", *rows])


def timed(*times):
    """Heart rates 0, 1, 2 and so on, each of its own patient, at some times."""
    return "\n".join(["patient,time,code,value", *(f'p{i:04},"{time}",heart_rate,{i}' for i, time in enumerate(times))])


def column(table, name):
    return table[name].to_pylist()


def at(*texts):
    return [text and datetime.fromisoformat(text) for text in texts]


def counted(counts, table, words):
    return sum(rows for reason, rows in counts.get(table, {}).items() if words in reason)


def contents(records):
    return {name: getattr(records, name).to_pylist() for name in SCHEMAS}
