"""Gradient boosting (Friedman, Ann Stat 2001;29:1189) with XGBoost's second-order trees."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fedward_server.evaluation import log_loss
from fedward_server.steps import Step, ask, together
from fedward_server.trees.defaults import Settings, patient_rows
from fedward_server.trees.grower import Grower
from fedward_server.trees.splitting import Columns
from fedward_shared.arrays import Floats
from fedward_shared.census import Census
from fedward_shared.study import Study
from fedward_shared.trees.queries import AddTrees, StartBoosting, Units, UseTrees
from fedward_shared.trees.tree import Ensemble, Tree
from fedward_shared.trees.xgboost_format import NodeStatistics


@dataclass(frozen=True)
class Boosted:
    ensemble: Ensemble
    statistics: list[NodeStatistics]


def base_margins(study: Study, census: Census) -> tuple[float, ...]:
    # Half a row keeps a class that nobody has finite.
    logs = [math.log(max(rows, 0.5) / census.rows) for rows in census.class_rows.tolist()]
    return tuple(logs) if study.table.classes else (logs[1] - logs[0],)


def boost(
    name: str,
    study: Study,
    settings: Settings,
    edges: tuple[Floats, ...],
    training: Census,
    validation: Census | None,
    progress: Callable[[int, int], None],
) -> Step[Boosted]:
    """Train, and leave the sites holding the finished model under `name`."""
    start = Ensemble(edges=edges, base_margins=base_margins(study, training))
    outcomes = range(len(start.base_margins))
    units = Units(rows=training.rows, patient_rows=patient_rows(training), outcomes=len(outcomes))
    grower = Grower(
        model=name,
        units=units,
        noisy=study.privacy == "guarded",
        depth=settings.depth,
        learning_rate=settings.learning_rate,
        l2=settings.l2,
        min_child_weight=settings.min_child_weight,
        min_patients=study.min_patients,
    )
    cells = np.array([len(feature_edges) + 2 for feature_edges in edges])
    categorical = np.array([feature.kind == "category" for feature in study.table.features.values()])

    def columns(round_: int, outcome: int) -> Columns:
        count = math.ceil(settings.column_sample * len(cells))
        features = np.sort(np.random.default_rng([study.seed, round_, outcome]).permutation(len(cells))[:count])
        return Columns(features, np.concatenate([[0], np.cumsum(cells[features])]), categorical[features])

    yield from ask(
        StartBoosting(
            model=name,
            ensemble=start,
            split=training.split,
            row_sample=settings.row_sample,
            small_gradient=settings.small_gradient,
        )
    )
    rounds: list[list[tuple[Tree, NodeStatistics]]] = []
    best_loss, best_rounds = math.inf, settings.trees
    while len(rounds) < min(settings.trees, best_rounds + (settings.early_stopping or settings.trees)):
        rounds.append((yield from together(grower.grow(k, columns(len(rounds), k)) for k in outcomes)))
        yield from ask(AddTrees(model=name, trees=tuple(tree for tree, _ in rounds[-1])))
        if validation and settings.early_stopping and (loss := (yield from log_loss(name, validation))) < best_loss:
            best_loss, best_rounds = loss, len(rounds)
        progress(len(rounds), settings.trees)
    progress(len(rounds), len(rounds))
    rounds = rounds[:best_rounds]
    ensemble = start.model_copy(update={"rounds": tuple(tuple(tree for tree, _ in trees) for trees in rounds)})
    yield from ask(UseTrees(model=name, ensemble=ensemble))
    return Boosted(ensemble, [statistics for trees in rounds for _, statistics in trees])
