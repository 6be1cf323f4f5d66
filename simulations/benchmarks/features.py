"""Time the feature matrix against pandas and against DuckDB's window functions, and check that they all agree.

    python simulations/benchmarks/features.py                 # the ratios
    python simulations/benchmarks/features.py --scale 100     # time and memory up to 100 million observations

The records resemble an ICU's: hourly cases, vital signs in most hours, and laboratory results in few. The peers get
the easy problem. Values are on the hour, one at most, never late and never corrected, and they come in a wide table
with a row a case, made before the clock starts. Fedward starts from the long table and checks when each was known.
"""

import argparse
import os
import resource
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.indexers import BaseIndexer

from fedward_client.features.matrix import feature_matrix
from fedward_client.records.model import SCHEMAS, Records, table_of
from fedward_shared.arrays import Floats
from fedward_shared.features import FeatureSchema
from fedward_shared.features.windows import HOUR

VITALS = ["heart_rate", "respiratory_rate", "sbp", "dbp", "spo2", "temperature", "etco2", "fio2"]
LABS = ["lactate", "wbc", "platelets", "creatinine", "bilirubin", "glucose", "potassium", "ph"]
CONCEPTS = VITALS + LABS
CHANCES = np.array([0.9] * len(VITALS) + [0.1] * len(LABS))  # Of being measured in any one hour.
MEAN_HOURS = 40
WINDOW_HOURS = (6, 24)
TAKES = ("last", "min", "max", "mean", "sd", "count")
FEATURES = [(concept, hours, take) for concept in CONCEPTS for hours in WINDOW_HOURS for take in TAKES]
SCHEMA = FeatureSchema.model_validate([{"values": CONCEPTS, "window": [f"{h}h" for h in WINDOW_HOURS], "take": TAKES}])
# A hundred million observations have 12.5 million cases, so that each column of the result alone takes 50 MB.
SCALE_SCHEMA = FeatureSchema.model_validate(
    [
        {"values": CONCEPTS, "window": "24h", "take": ["last", "slope"]},
        {"values": CONCEPTS, "window": "all", "take": "max"},
    ]
)


class Ward(NamedTuple):
    records: Records
    patients: Any
    times: Any


def ward(observations: int) -> Ward:
    rng, count = np.random.default_rng(0), round(observations / CHANCES.sum() / MEAN_HOURS)
    lengths = 7 + rng.geometric(1 / (MEAN_HOURS - 7), count)
    patients = np.repeat(np.arange(count, dtype=np.int32), lengths)
    starts = (np.arange(len(patients)) - (np.cumsum(lengths) - lengths)[patients]) * HOUR
    chunks = []
    for first in range(0, len(patients), 100_000):
        case, concept = np.nonzero(rng.random((len(patients[first : first + 100_000]), len(CONCEPTS))) < CHANCES)
        case += first
        columns = {
            **{"patient": patients[case], "time": starts[case], "known": starts[case]},
            "concept": pa.DictionaryArray.from_arrays(concept.astype(np.int16), CONCEPTS),
            "value": rng.normal(100, 15, len(case)).round(1).astype(np.float32),
            "replaced": pa.nulls(len(case), pa.timestamp("us")),
        }
        chunks.append(pa.table(columns).cast(SCHEMAS["observations"]))
    tables = {name: table_of(name) for name in SCHEMAS} | {"observations": pa.concat_tables(chunks)}
    tables["patients"] = table_of("patients", id=[f"{row:09}" for row in range(count)])
    return Ward(Records(**tables), patients, (starts + HOUR).astype("datetime64[us]"))


def wide(data: Ward) -> pd.DataFrame:
    facts = data.records.observations.combine_chunks()
    rows = np.searchsorted(data.patients, facts["patient"]) + facts["time"].to_numpy().view(np.int64) // HOUR
    values = np.full((len(CONCEPTS), len(data.patients)), np.nan)
    values[facts["concept"].chunk(0).indices, rows] = facts["value"]
    return pd.DataFrame({"patient": data.patients, "time": data.times} | dict(zip(CONCEPTS, values, strict=True)))


class WithinPatient(BaseIndexer):
    """Bounds for all patients at once, where a grouped window works them out in a loop for every column."""

    hours_before: Any
    window_size: int

    def get_window_bounds(
        self, num_values: int = 0, min_periods: Any = None, center: Any = None, closed: Any = None, step: Any = None
    ) -> tuple[Any, Any]:
        ends = np.arange(1, num_values + 1)
        return ends - np.minimum(self.hours_before + 1, self.window_size), ends


def with_pandas(table: pd.DataFrame, tuned: bool = False) -> list[Any]:
    """Windows of rows, which are faster than windows of time, over all concepts at once."""
    groups, found = table.groupby("patient", sort=False)[CONCEPTS], {}
    for hours in WINDOW_HOURS:
        rolling: Any = groups.rolling(hours, min_periods=0)
        if tuned:
            bounds = WithinPatient(window_size=hours, hours_before=groups.cumcount().to_numpy())
            rolling = table[CONCEPTS].rolling(bounds, min_periods=0)
        found[hours, "last"] = groups.ffill(limit=hours - 1)
        for take in TAKES[1:]:
            found[hours, take] = getattr(rolling, "std" if take == "sd" else take)()
    return [found[hours, take][concept].to_numpy() for concept, hours, take in FEATURES]


def with_duckdb(table: Any) -> list[Any]:
    calls = {"last": "last_value({} IGNORE NULLS)", "sd": "stddev_samp({})"}
    columns = [
        f"({calls.get(take, take + '({})').format(name)} OVER w{hours})::FLOAT" for name, hours, take in FEATURES
    ]
    windows = [f"w{h} AS (PARTITION BY patient ORDER BY time ROWS {h - 1} PRECEDING)" for h in WINDOW_HOURS]
    with duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}) as database:
        database.execute("SET enable_progress_bar = false").register("wide", table)
        query = f"SELECT patient, time, {', '.join(columns)} FROM wide WINDOW {', '.join(windows)}"
        return list(database.sql(query).to_arrow_table().columns)


def in_case_order(patient: Any, times: Any, *columns: Any) -> list[Any]:
    order = np.lexsort((times.to_numpy(), patient.to_numpy()))
    return [column.to_numpy()[order] for column in columns]


def timed(function: Callable[..., Any], *arguments: Any, repeats: int) -> tuple[Any, float, float]:
    """Return the result, and the least seconds on the clock and of processor time."""
    seconds = []
    for _ in range(repeats):
        result = None  # Frees the last one first.
        clock, processor = time.perf_counter(), time.process_time()
        result = function(*arguments)
        seconds.append((time.perf_counter() - clock, time.process_time() - processor))
    clock, processor = np.min(seconds, axis=0)
    return result, clock, processor


def check(matrix: Floats, columns: list[Any]) -> None:
    for name, ours, theirs in zip(SCHEMA.columns, matrix, columns, strict=True):
        # pandas takes old values off a running sum of squares, which leaves a little where the deviation is 0.
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-3 if "_sd_" in name else 0, err_msg=name)


def compare(observations: int) -> None:
    data = ward(observations)
    table = wide(data)
    print(f"{len(data.records.observations):,} observations, {len(table):,} cases, {len(FEATURES)} features")
    matrix, ours, processor = timed(feature_matrix, SCHEMA, *data, repeats=3)
    print(f"{'Fedward':28} {ours:6.2f} s ({processor:.2f} s of processor time, {os.cpu_count()} cores)")
    peers: list[tuple[str, Callable[..., Any], Any, int]] = [
        ("pandas, groupby and rolling", with_pandas, table, 5),
        ("pandas, own window bounds", partial(with_pandas, tuned=True), table, 2),
        ("DuckDB, window functions", with_duckdb, pa.Table.from_pandas(table), 2),
    ]
    for name, peer, given, goal in peers:
        columns, seconds, processor = timed(peer, given, repeats=2)
        check(matrix, in_case_order(*columns) if peer is with_duckdb else columns)
        del columns
        print(f"{name:28} {seconds:6.2f} s ({processor:.2f} s): same values; ratio {seconds / ours:.1f}, goal {goal}")


def measure(observations: int) -> str:
    feature_matrix(SCALE_SCHEMA, *ward(10_000))
    data = ward(observations)
    _, seconds, processor = timed(feature_matrix, SCALE_SCHEMA, *data, repeats=2)
    count, peak = len(data.records.observations), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return (
        f"{count:11,} observations: {seconds:5.2f} s ({processor:.2f} s of processor time), "
        f"{1e9 * seconds / count:.0f} ns each, peak memory {peak / 1e9:.2f} GB with the records and the result"
    )


def scale(observations: int) -> None:
    print(f"{len(SCALE_SCHEMA.columns)} features for each hourly case")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:  # A process each, for a peak memory of its own.
        for line in pool.map(measure, [observations // part for part in (8, 4, 2, 1)]):
            print(line)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--millions", type=float, default=2, help="millions of observations in the comparison")
    parser.add_argument("--scale", type=float, metavar="MILLIONS", help="time Fedward alone, up to this many")
    options = parser.parse_args()
    (scale if options.scale else compare)(round(1e6 * (options.scale or options.millions)))
