"""How long a ward of 1,000 patients waits for its worklist, start-up included. The target is under 5 s.

    python simulations/benchmarks/worklist.py [--task NAME] [--kind KIND]

Each list is made by the command in a new process. The export is read anew, as on a morning when it has changed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import fedward

TARGET_SECONDS = 5
# Invented patients, and the share of them in hospital at the end, that put about 1,000 on each list.
WARDS = {"sepsis-warning": (3000, 0.35), "antibiotic-review": (5500, 0.9)}


def timed(model: Path, site: Path, folder: Path) -> tuple[float, float]:
    """Return the seconds on the clock and on the processor."""
    words = ["site", "worklist", str(model), str(site), "--at", "2023-12-31 23:00", "--out", str(folder / "list.csv")]
    with tempfile.TemporaryDirectory() as cache:
        start, before = time.perf_counter(), os.times()
        command, environment = [sys.executable, "-m", "fedward", *words], os.environ | {"FEDWARD_CACHE": cache}
        subprocess.run(command, env=environment, check=True, capture_output=True)
        return time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--task", choices=list(WARDS), nargs="+", default=list(WARDS))
    parser.add_argument("--kind", help="a kind of model, in place of the task's own")
    options = parser.parse_args()
    print("Task               Patients  Seconds  CPU seconds  Share of the target  Page, MB")
    for task in options.task:
        with tempfile.TemporaryDirectory() as scratch:
            folder, (patients, inpatients) = Path(scratch), WARDS[task]
            study = {"task": task, "report": "brief"} | ({"models": {"model": options.kind}} if options.kind else {})
            run = fedward.simulate(study, fedward.synth(folder / "past", sites=2, patients=1500), out=folder / "run")
            (ward,) = fedward.synth(folder / "now", sites=1, patients=patients, inpatients=inpatients, seed=1).values()
            # The first run on a machine also compiles the kernels.
            seconds, cpu = min(timed(run.path, ward, folder) for _ in range(3))
            listed, size = pd.read_csv(folder / "list.csv")["patient"].nunique(), (folder / "list.html").stat().st_size
            print(
                f"{task:18} {listed:8,} {seconds:8.2f} {cpu:12.2f} {seconds / TARGET_SECONDS:20.2f} {size / 1e6:9.1f}"
            )


if __name__ == "__main__":
    main()
