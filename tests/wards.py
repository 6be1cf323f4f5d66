"""Records of patients on antibacterials, written in hours from a midnight."""

import numpy as np

from fedward_client.records.model import SCHEMAS, TIME, Records, table_of
from fedward_client.tasks import task_cases
from fedward_shared.tasks import parse_task

MINUTE = 1 / 60


def clock(hours):
    return None if hours is None else np.datetime64("2024-01-01", "us") + np.timedelta64(round(hours * 60), "m")


def order(name, drug, start, end=None, **more):
    """Written a minute before its start, for patient 0, unless it says otherwise."""
    row = {"patient": 0, "prescription": name, "drug": drug, "route": "intravenous", "time": start, "end": end}
    row |= {"known": start - MINUTE, "single": start == end} | more
    return {"ordered": row["known"]} | row


def fact(time, **more):
    return {"patient": 0, "time": time, "known": time} | more


def ward(**tables):
    def table(name, rows):
        keys = {key for row in rows for key in row}
        read = {key: clock if SCHEMAS[name].field(key).type == TIME else lambda value: value for key in keys}
        return table_of(name, **{key: [read[key](row.get(key)) for row in rows] for key in keys})

    return Records.of(**{name: table(name, rows) for name, rows in tables.items()})


def rows_of(task, table):
    """Each case as a dict of its patient, hour, label, details and features, with None for what is missing."""
    rows = [{"patient": int(table.ids.indices[i].as_py())} for i in range(len(table.times))]
    for i, row in enumerate(rows):
        row["hour"] = (table.times[i] - clock(0)) / np.timedelta64(1, "h")
        row |= {name: values[i] for name, values in (table.details | table.extras).items()}
        if table.labels is not None:
            row["label"] = task.layout.class_names[table.labels[i]]
        for (name, feature), value in zip(task.layout.features.items(), table.matrix[:, i].tolist(), strict=True):
            row[name] = None if np.isnan(value) else feature.categories[int(value)] if feature.categories else value
    return rows


def cases(task, columns, at=None, labelled=True, **tables):
    task = parse_task(task)
    rows = rows_of(task, task_cases(task, ward(**tables), labelled, clock(at)))
    return [tuple(row[name] for name in columns.split()) for row in rows]
