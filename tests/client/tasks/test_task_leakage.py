"""For every task, what became known from a moment on changes neither who is a case then, nor any feature."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import fedward
from fedward_client.records.model import SCHEMAS, UNRESOLVED, Records
from fedward_client.records.reading import read_records
from fedward_client.tasks import task_cases
from fedward_client.tasks.events import HOUR, INSTANT, NEVER
from fedward_shared.tasks import parse_task

TASKS = ["sepsis-warning", "bloodstream-infection", "susceptibility", "antibiotic-review", "empiric-therapy"]
FACTS = [name for name in SCHEMAS if name != "patients"]


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    (folder,) = fedward.synth(tmp_path_factory.mktemp("leakage") / "sites", sites=1, patients=400).values()
    return read_records(folder)[0]


def changed(table, **columns):
    for name, values in columns.items():
        column = pa.array(values)
        column = column.cast(pa.string()) if pa.types.is_dictionary(table[name].type) else column
        table = table.set_column(table.column_names.index(name), name, column.cast(table[name].type))
    return table


def with_endings(table, t, ending):
    """Every end, correction or death that had not happened by t becomes `ending`."""
    times = {name: table[name].to_numpy() for name in ("end", "replaced", "death") if name in table.column_names}
    return changed(table, **{name: np.where(values < t, values, ending) for name, values in times.items()})


def as_it_stood(records, t, ending=NEVER):
    tables = {name: getattr(records, name) for name in FACTS}
    seen = {
        name: with_endings(table.filter(table["known"].to_numpy() < t), t, ending) for name, table in tables.items()
    }
    drawn = records.cultures.filter(
        (records.cultures["time"].to_numpy() <= t) & (records.cultures["known"].to_numpy() >= t)
    )
    drawn = changed(drawn, organism=[UNRESOLVED] * len(drawn), known=np.full(len(drawn), t)) if len(drawn) else drawn
    seen["cultures"] = pa.concat_tables([seen["cultures"], drawn])
    return Records.of(records.setting, patients=with_endings(records.patients, t, ending), **seen)


def with_another_future(records, t):
    """Everything ends at once. Then other patients' facts, many about earlier times, come in as these patients'."""
    past, tables = as_it_stood(records, t, t), {}
    for name in FACTS:
        table = getattr(records, name)
        others = {
            "patient": (table["patient"].to_numpy() + 1) % len(records.patients),
            "known": np.full(len(table), t + HOUR),
        }
        if name == "cultures":  # A draw is seen from its own time.
            others["time"] = others["known"]
        if name == "stays":
            others["stay"] = ["new"] * len(table)
        tables[name] = pa.concat_tables([getattr(past, name), changed(table, **others)])
    return Records.of(records.setting, patients=past.patients, **tables)


def by_case(table, wanted=slice(None)):
    rows = np.arange(len(table.times))[wanted]
    prescriptions = table.details.get("prescription", [None] * len(table.times))
    return {
        (table.ids[row].as_py(), table.times[row], prescriptions[row]): table.matrix[:, row].tobytes() for row in rows
    }


@pytest.mark.parametrize("name", TASKS)
def test_the_future_changes_no_case_and_no_feature(name, records):
    task = parse_task(name)
    trained_on = task_cases(task, records, True)
    compared = 0
    for t in np.random.default_rng(0).choice(trained_on.times, 5, replace=False):
        listed = by_case(task_cases(task, records, False, t))
        for export in (as_it_stood(records, t), with_another_future(records, t)):
            if name == "empiric-therapy":  # The order of the very moment is the question, and names the focus.
                export = replace(export, prescriptions=with_another_future(records, t + INSTANT).prescriptions)
            assert by_case(task_cases(task, export, False, t)) == listed
        then = by_case(trained_on, trained_on.times == t)
        assert all(listed[case] == then[case] for case in then.keys() & listed.keys())
        compared += bool(then.keys() & listed.keys())
    assert compared >= 3


@pytest.mark.parametrize("name", TASKS)
def test_the_property_can_fail(name, records):
    """Results that come in months later do change what is seen."""
    task = parse_task(name)
    late = {
        table: changed(getattr(records, table), known=getattr(records, table)["known"].to_numpy() + 2000 * HOUR)
        for table in ("observations", "diagnoses", "procedures")
    }
    usual, delayed = (by_case(task_cases(task, one, True), slice(2000)) for one in (records, replace(records, **late)))
    assert usual != delayed
