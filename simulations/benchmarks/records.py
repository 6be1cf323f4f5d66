"""How the time and memory to read an export grow with its size, and what the cache saves.

    python simulations/benchmarks/records.py [--millions 2 8] [--csv]

Each export holds local codes and units, local times, late results and repeats, in order of time and not of patient.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

from fedward_client.records.reading import read_records

SITE = """
source: plain
time_zone: Europe/Vienna
codes: {L0: heart_rate, L1: sbp, L2: dbp, L3: spo2, L4: glucose, L5: creatinine, L6: crp, L7: platelets}
"""
# About 500 observations a patient, and 2,000 patients in hospital at a time.
ROWS = """
    SELECT format('{:08}', n // 1000000 * 2000 + hash(n // 8) % 2000) AS patient,
        TIMESTAMP '2015-01-01' + to_minutes(n // 128) AS time, time + to_minutes((hash(n) % 90)::INT) AS known,
        'L' || n % 8 AS code, 60 + hash(n, 1) % 400 / 10 AS value,
        ['bpm', 'mmHg', 'mmHg', '%', 'mg/dl', 'µmol/l', 'mg/dl', 'G/l'][n % 8 + 1] AS unit
    FROM range(ROWS) AS numbers(n)"""


def measure(folder: Path) -> None:
    """Print the figures of one reading. It has a process to itself, so that the peak of memory is its own."""
    start = time.perf_counter()
    records, _ = read_records(folder)
    seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(json.dumps([seconds, time.process_time(), peak_bytes / 1e9, len(records.observations)]))


def read_apart(folder: Path) -> list[float]:
    command = [sys.executable, __file__, "--measure", str(folder)]
    figures: list[float] = json.loads(subprocess.check_output(command))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--millions", type=float, nargs="+", default=[2, 8])
    parser.add_argument("--csv", action="store_true", help="export CSV in place of Parquet")
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(options.measure)
    print("Observations  Seconds  CPU seconds  Time a row, against the first  Peak GB  Cached, times as fast")
    first = 0.0
    for run, millions in enumerate([0.001, *options.millions]):  # The first only compiles the kernels.
        with tempfile.TemporaryDirectory() as scratch:
            folder, os.environ["FEDWARD_CACHE"] = Path(scratch), f"{scratch}/cache"
            (folder / "site.yaml").write_text(SITE, encoding="utf-8")
            with duckdb.connect(config={"memory_limit": "500MB"}) as sql:
                sql.execute("SET enable_progress_bar = false")
                file = folder / f"observations.{'csv' if options.csv else 'parquet'}"
                sql.execute(f"COPY ({ROWS.replace('ROWS', str(round(millions * 1e6)))}) TO '{file}'")
            (seconds, cpu, peak, rows), (again, *_) = read_apart(folder), read_apart(folder)
        if run:
            first = first or seconds / rows
            figures = (
                f"{seconds:7.1f}  {cpu:11.1f}  {seconds / rows / first:29.2f}  {peak:7.2f}  {seconds / again:21.0f}"
            )
            print(f"{rows:12,}  {figures}", flush=True)


if __name__ == "__main__":
    main()
