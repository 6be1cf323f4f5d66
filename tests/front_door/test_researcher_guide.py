"""Every block of docs/researcher.md, run in order as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import cohorts

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs" / "researcher.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"```(\w+)\n(.*?)```", GUIDE, re.DOTALL)


def test_the_notebook_example_runs_and_its_columns_are_the_documented_ones(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    (code,) = (text for language, text in BLOCKS if language == "python")
    exec(code, names := {})
    table = names["sweep"].table
    assert len(names["risks"]) == 569 and table["problem"].isna().all()
    assert table.query("arm == 'federated'")["auroc"].min() > 0.95
    columns = GUIDE.partition("| Columns |")[2].partition("\n\n")[0]
    assert {name for row in columns.splitlines()[2:] for name in re.findall(r"`(\w+)`", row.split("|")[1])} == {*table}


@pytest.mark.long
def test_the_guides_commands_run(tmp_path):
    cohorts.patients(1500).rename(columns={"label": "BloodCulture"}).to_csv(tmp_path / "cultures.csv", index=False)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    packages, path = str(tmp_path / "packages"), f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    offline = {"PIP_TARGET": packages, "PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}  # pip reads 0 as "yes".
    environment = os.environ | offline | {"PATH": path, "PYTHONPATH": packages}
    for language, text in BLOCKS:
        if language == "yaml":
            (tmp_path / text.split()[1]).write_text(text)
        elif language == "sh":
            subprocess.run(["sh", "-ec", text], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "risks.csv").exists()
    tables = {name: pd.read_csv(tmp_path / "runs" / name / "results.csv") for name in ("sweep", "hospitals", "bayes")}
    for table in tables.values():
        assert table["problem"].isna().all() and table.query("arm == 'federated'")["auroc"].min() > 0.6
    assert set(tables["bayes"]["model"]) == {"naive-bayes", "logistic"}
    skews = tables["hospitals"].groupby("heterogeneity")[["label_skew", "feature_skew"]].first()
    assert (skews.loc["apart"] > skews.loc["alike"]).all()
