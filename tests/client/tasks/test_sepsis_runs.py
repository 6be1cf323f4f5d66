"""The task from raw records to predictions, on invented hospitals."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

import fedward
from fedward_client.data import read_cases
from fedward_shared.study import Study
from fedward_shared.tasks.words import INFECTION_WORDS

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture(scope="module")
def hospitals(tmp_path_factory):
    return fedward.synth(tmp_path_factory.mktemp("sepsis") / "sites", sites=2, patients=900, language="portuguese")


@pytest.mark.parametrize(("suffix", "days"), [("-1d", 1), ("", 3), ("-5d", 5), ("-8d", 8)])
def test_the_examples_differ_only_in_their_lookback(hospitals, suffix, days):
    study, usual = (Study.read(EXAMPLES / f"sepsis-warning-paper{end}.yaml") for end in (suffix, ""))
    assert study.task.infection_words.words == tuple(INFECTION_WORDS["portuguese"].split())
    assert study.task.model_dump(exclude={"features"}) == usual.task.model_dump(exclude={"features"})
    assert len(study.layout.features) == 5 + 11 * days
    table = read_cases(study, next(iter(hospitals.values())))
    filled = [name.endswith("filled") for name in study.layout.features]
    assert sum(filled) == 6 * days and not np.isnan(table.matrix[filled]).any()


def test_the_papers_study_runs(hospitals, tmp_path):
    study = Study.read(EXAMPLES / "sepsis-warning-paper.yaml")
    models = study.models | {"lstm": study.models["lstm"].model_copy(update={"rounds": 3})}
    validation = study.validation.model_copy(update={"test_fraction": 0.4})
    study = study.model_copy(update={"models": models, "validation": validation})
    results = fedward.simulate(study, hospitals, out=tmp_path / "run").results
    assert all(results.models[name].test.auroc > 0.7 for name in ("lstm", "forest"))
    septic = []
    for table in (read_cases(study, folder) for folder in hospitals.values()):
        starts = np.flatnonzero(np.diff(table.ids.indices, prepend=-1))
        septic.append(np.maximum.reduceat([table.labels, table.second_labels], starts, axis=1))
    assert results.agreement.kappa == pytest.approx(cohen_kappa_score(*np.hstack(septic)), abs=0.05)


def test_the_default_task_learns_and_predicts(hospitals, tmp_path):
    study = {"task": "sepsis-warning", "models": {"trees": {"kind": "boosted-trees", "trees": 40}}}
    run = fedward.simulate(study, hospitals, out=tmp_path / "run")
    assert 0.7 < run.results.models["trees"].test.auroc < 0.99
    risks = fedward.predict(run, next(iter(hospitals.values())))
    assert list(risks) == ["patient", "time", "risk", "alarm"]
    assert not risks.duplicated(["patient", "time"]).any() and 0 < risks["alarm"].mean() < 0.5
