"""XGBoost on the pooled rows and on each site's alone, which only a simulation can train and compare."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import xgboost

from fedward_client.cases import Cases
from fedward_client.site import Site
from fedward_client.steps import answer
from fedward_server.census import take_census
from fedward_server.evaluation import evaluate
from fedward_server.results import ModelResults, Outcome, Progress
from fedward_server.steps import Step, drive
from fedward_shared.arrays import Floats
from fedward_shared.query import Split
from fedward_shared.study import Study
from fedward_shared.trees.options import BoostedTrees

T = TypeVar("T")
POOLED = "XGBoost, pooled"


@dataclass(frozen=True)
class _TestRisks:
    digest: bytes
    values: Floats

    def risks(self, split: Split) -> Floats:
        return self.values


def train_baselines(
    outcome: Outcome, cases: Mapping[str, Cases], progress: Progress, alone: bool = True
) -> dict[str, ModelResults]:
    """Each uses the chosen model's settings and patients, and is tested on all sites' test patients, without noise."""
    options = outcome.study.models[outcome.chosen]
    if "test" not in outcome.splits or not isinstance(options, BoostedTrees):
        return {}
    study = outcome.study.model_copy(update={"privacy": "exact"})
    sites = {name: Site(study, site_cases) for name, site_cases in cases.items()}
    everyone = list(sites.values())
    census = _in_the_clear(take_census(study, "test"), everyone)
    tests = [_matrix(study, [site], "test") for site in everyone]
    arms = {POOLED: everyone} | {
        f"XGBoost, {name} alone": [site] for name, site in sites.items() if alone and len(sites) > 1
    }
    results = {}
    for done, (name, members) in enumerate(arms.items()):
        progress("XGBoost baselines", done, len(arms))
        if booster := _train(study, options, members, "train" in outcome.splits):
            for site, test in zip(everyone, tests, strict=True):
                risks = (
                    booster.predict(test, strict_shape=True)
                    if test
                    else np.empty((0, len(study.layout.outcomes)), np.float32)
                )
                site.models[name] = _TestRisks(name.encode(), np.ascontiguousarray(risks.T))
            figures = _in_the_clear(evaluate(name, study, census), everyone)
            results[name] = ModelResults(kind="xgboost", facts={"trees": booster.num_boosted_rounds()}, test=figures)
    progress("XGBoost baselines", len(arms), len(arms))
    return results


def _in_the_clear(step: Step[T], sites: Sequence[Site]) -> T:
    return drive(step, lambda queries: [np.sum([answer(site, query) for site in sites], axis=0) for query in queries])


def _matrix(study: Study, sites: Sequence[Site], split: Split) -> xgboost.DMatrix | None:
    cohorts = [site.cohort(split) for site in sites]
    labels = np.concatenate([cohort.labels for cohort in cohorts])
    if not len(labels):
        return None
    values = np.concatenate([cohort.matrix.take(cohort.rows, axis=1) for cohort in cohorts], axis=1)
    kinds = ["c" if feature.categories else "q" for feature in study.layout.features.values()]
    return xgboost.DMatrix(values.T, labels, feature_types=kinds, enable_categorical=True)


def _train(study: Study, options: BoostedTrees, sites: Sequence[Site], validated: bool) -> xgboost.Booster | None:
    """Returns None for a site that has no training patient."""
    if (training := _matrix(study, sites, "train" if validated else "development")) is None:
        return None
    parameters: dict[str, Any] = {
        "objective": "binary:logistic",
        "max_depth": options.depth,
        "eta": options.learning_rate,
        "max_bin": options.bins,
        "lambda": options.l2,
        "min_child_weight": options.min_child_weight,
        "subsample": options.row_sample,
        "colsample_bytree": options.column_sample,
        "seed": study.seed,
    }
    if study.layout.classes:
        parameters |= {"objective": "multi:softprob", "num_class": len(study.layout.classes)}
    else:  # XGBoost's own estimate is 0 or 1 at a site with one class, which it then refuses.
        parameters["base_score"] = (training.get_label().sum() + 0.5) / (training.num_row() + 1)
    validation = _matrix(study, sites, "validation") if options.early_stopping else None
    stopping = xgboost.callback.EarlyStopping(rounds=options.early_stopping or 0, save_best=True)
    watch: dict[str, Any] = {"evals": [(validation, "validation")], "callbacks": [stopping]} if validation else {}
    return xgboost.train(parameters, training, options.trees or 0, verbose_eval=False, **watch)
