"""Trains `task: sepsis-warning` with all defaults on the PhysioNet 2019 files, and scores its test patients.

The labels come straight from the files and the utility from the challenge's definition, so the figures check
Fedward's own, which are printed beside them.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import yaml
from sklearn.metrics import average_precision_score, roc_auc_score

import fedward
from fedward_client.case_table import CaseTable
from fedward_client.cases import Cases, Cohort
from fedward_shared.study import Study


def utility(labels: list[int], alarms: list[bool]) -> float:
    """One stay's utility, hour by hour (Reyna et al., Crit Care Med 2020;48:210)."""
    if 1 not in labels:
        return -0.05 * sum(alarms)
    total = 0.0
    for hour, alarm in enumerate(alarms, -labels.index(1) - 6):
        if hour <= -6:
            total += max((hour + 12) / 6, -0.05) if alarm else 0
        elif hour <= 3:
            total += (3 - hour) / 9 if alarm else -2 * (hour + 6) / 9
    return total


def normalised_utility(hours: pd.DataFrame) -> float:
    observed = silent = best = 0.0
    for _, stay in hours.groupby("patient"):
        labels = stay["label"].tolist()
        ideal = [1 in labels and -6 <= hour - labels.index(1) <= 9 for hour in range(len(labels))]
        observed += utility(labels, stay["alarm"].tolist())
        silent += utility(labels, [False] * len(labels))
        best += utility(labels, ideal)
    return (observed - silent) / (best - silent)


def tested_hours(study: Study, predictions: pd.DataFrame, files: Path) -> pd.DataFrame:
    """Return the predictions for the study's test patients, with each line's label."""
    ids = predictions["patient"].astype(str).unique()
    patients = CaseTable(np.zeros((1, len(ids)), np.float32), pa.array(ids), labels=np.zeros(len(ids), np.uint8))
    tested = sorted(ids[Cohort.of(Cases.of(patients), study).split("test", study).rows])
    lines = (line for name in tested for line in (files / f"{name}.psv").read_text().splitlines()[1:])
    return predictions[predictions["patient"].isin(tested)].assign(label=[int(line[-1]) for line in lines])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("physionet", type=Path, help="a folder with the folders training_setA and training_setB")
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    study = Study.parse({"task": "sepsis-warning", "seed": given.seed}, "The study")
    files = {name: given.physionet.resolve() / f"training_set{name}" for name in "AB"}

    with tempfile.TemporaryDirectory() as scratch:
        sites = {name: Path(scratch, name) for name in files}
        for name, site in sites.items():
            site.mkdir()
            (site / "site.yaml").write_text(yaml.safe_dump({"source": "physionet-2019", "path": str(files[name])}))
        started, cpu = time.perf_counter(), time.process_time()
        run = fedward.simulate(study, sites, out=Path(scratch, "run"))
        print(f"From files to report: {time.perf_counter() - started:.0f} s, {time.process_time() - cpu:.0f} s of CPU")
        tested = {name: tested_hours(study, fedward.predict(run, site), files[name]) for name, site in sites.items()}

    print(f"{'':16}{'Patients':>9}{'AUROC':>9}{'AUPRC':>9}{'Utility':>9}")
    for name, hours in (tested | {"Both": pd.concat(tested.values())}).items():
        figures = [score(hours["label"], hours["risk"]) for score in (roc_auc_score, average_precision_score)]
        row = "".join(f"{figure:9.4f}" for figure in [*figures, normalised_utility(hours)])
        print(f"{name:16}{hours['patient'].nunique():9}{row}")
    model = run.results.models["trees"]
    if model.test and model.alarms:
        print(f"{'In the report':25}{model.test.auroc:9.4f}{'':9}{model.alarms.utility:9.4f}")


if __name__ == "__main__":
    main()
