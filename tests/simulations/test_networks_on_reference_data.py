"""Networks on real patients, beside the same patients pooled."""

import tarfile

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import cohorts
import fedward
from fedward_client.cases import Cases
from fedward_shared.study import Study
from fedward_simulations.loading import load_divided, load_sites
from fedward_simulations.simulation import federate

pytestmark = pytest.mark.long


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_the_mlp_at_five_label_skewed_vienna_sites_matches_scikit_learns_pooled(reference):
    frame = pd.read_csv(reference / "vienna-bacteremia" / "bacteremia.csv")
    table, figures = fedward.draft(frame, "BloodCulture").table, []
    for seed in range(5):
        study = Study.parse({"table": table, "models": {"mlp": "mlp"}, "seed": seed}, "")
        outcome, _ = federate(study, load_divided(study, frame, "label:0.5", 5), lambda *_: None)
        training, test = (cohorts.rows_in(split, study, frame) for split in ("development", "test"))
        # With scikit-learn's default penalty the pooled network overfits, and would be easy to beat.
        network = MLPClassifier(alpha=1, max_iter=40, random_state=seed)
        pooled = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler(), network)
        pooled.fit(training[list(table.features)], training[table.label])
        both = cohorts.risks(outcome, "mlp", test)[0], pooled.predict_proba(test[list(table.features)])[:, 1]
        figures.append([roc_auc_score(test[table.label], risks) for risks in both])
    print("AUROC by seed, federated and pooled:", np.round(figures, 4).tolist())
    federated, pooled = np.mean(figures, axis=0)  # One split alone moves their difference by about 0.01.
    assert federated > pooled - 0.01


def test_the_gru_at_physionets_two_hospitals_matches_itself_pooled(reference, tmp_path):
    for name in "AB":
        with tarfile.open(reference / "physionet-2019" / f"training_set{name}.tar.xz") as archive:
            (tmp_path / name / "stays").mkdir(parents=True)
            for file in archive:
                (tmp_path / name / "stays" / file.name.rpartition("/")[2]).write_bytes(archive.extractfile(file).read())
        (tmp_path / name / "site.yaml").write_text("{source: physionet-2019, path: stays}", encoding="utf-8")
    study = Study.parse({"task": "sepsis-warning", "models": {"gru": "gru"}}, "")
    sites = load_sites(study, {name: tmp_path / name for name in "AB"})
    federated = federate(study, sites, lambda *_: None)[0].models["gru"].test.auroc
    a, b = sites.values()
    arrays = (np.hstack([getattr(a, name), getattr(b, name)]) for name in ("matrix", "labels", "patients", "keys"))
    both = Cases(*arrays, {name: np.hstack([a.extras[name], b.extras[name]]) for name in a.extras}, a.own_labels)
    pooled = federate(study, {"both": both}, lambda *_: None)[0].models["gru"].test.auroc
    print(f"AUROC federated {federated:.4f}, pooled {pooled:.4f}")
    assert federated > max(0.82, pooled - 0.01)
