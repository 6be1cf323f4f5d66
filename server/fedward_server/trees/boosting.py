"""Gradient boosting (Friedman, Ann Stat 2001;29:1189) with XGBoost's second-order trees."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from fedward_server.evaluation import log_loss, mean_risk_and_brier
from fedward_server.jobs import Job
from fedward_server.steps import Step, ask, together
from fedward_server.trees.binning import choose_bins
from fedward_server.trees.defaults import choose_settings, patient_rows
from fedward_server.trees.grower import Grower
from fedward_server.trees.splitting import Columns
from fedward_shared.arrays import Doubles
from fedward_shared.census import Census
from fedward_shared.fitted import UseModel
from fedward_shared.query import Wire
from fedward_shared.trees.fitted import Boosted
from fedward_shared.trees.options import BoostedTrees
from fedward_shared.trees.queries import AddTrees, StartBoosting, Units
from fedward_shared.trees.tree import Ensemble, Tree
from fedward_shared.trees.xgboost_format import NodeStatistics


class Round(Wire):
    """A finished round, as the journal keeps it. `loss` is on validation patients, if stopping early."""

    trees: tuple[Tree, ...]
    statistics: tuple[NodeStatistics, ...]
    loss: float | None


def _best(rounds: Sequence[Round]) -> int:
    """Return how many rounds to keep."""
    losses = [round_.loss for round_ in rounds if round_.loss is not None]
    return losses.index(min(losses)) + 1 if losses else len(rounds)


def _margins(shares: Sequence[float]) -> Doubles:
    """Return the margins that predict these shares of the outcomes. A class that nobody has stays finite."""
    logs = np.log(np.maximum(shares if len(shares) > 1 else [1 - shares[0], shares[0]], 1e-7))
    return logs if len(shares) > 1 else np.diff(logs)


def _recentre(name: str, ensemble: Ensemble, training: Census) -> Step[Ensemble]:
    """Move the mean risk back to the true rate. Capping the patients with the largest gradients lets it drift."""
    base = np.array(ensemble.base_margins)
    means = yield from together(mean_risk_and_brier(name, training, k) for k in range(len(base)))
    moved = base + (base - _margins([mean_risk for mean_risk, _ in means]))
    return ensemble.model_copy(update={"base_margins": tuple(moved.tolist())})


def boost(name: str, options: BoostedTrees, job: Job) -> Step[Boosted]:
    """Train on from what the journal holds."""
    study, training, validation, journal = job.study, job.training, job.validation, job.journal
    settings, progress = choose_settings(options, study, training), partial(job.progress, name)
    binning = choose_bins(study, job.spreads, settings.bins)
    shares = [training.class_rows[code] / training.rows for code in study.layout.outcomes]
    start = Ensemble(edges=binning.edges, merged=binning.merged, base_margins=tuple(_margins(shares).tolist()))
    outcomes = range(len(start.base_margins))
    units = Units.of(training.rows, patient_rows(training), len(outcomes))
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
    cells = np.array([len(edges) + 2 for edges in binning.edges])
    categorical = np.array([feature.kind == "category" for feature in study.layout.features.values()])

    def columns(round_: int, outcome: int) -> Columns:
        count = max(round(settings.column_sample * len(cells)), 1)
        features = np.sort(np.random.default_rng([study.seed, round_, outcome]).permutation(len(cells))[:count])
        return Columns(features, np.concatenate([[0], np.cumsum(cells[features])]), categorical[features])

    def ensemble_of(rounds: Sequence[Round]) -> Ensemble:
        return start.model_copy(update={"rounds": tuple(round_.trees for round_ in rounds)})

    rounds = journal.read(name, Round)
    yield from ask(
        StartBoosting(
            model=name,
            ensemble=ensemble_of(rounds),
            split=training.split,
            row_sample=settings.row_sample,
            small_gradient=settings.small_gradient,
        )
    )
    while len(rounds) < settings.trees and len(rounds) - _best(rounds) < max(settings.early_stopping, 1):
        grown = yield from together(grower.grow(k, columns(len(rounds), k)) for k in outcomes)
        trees, statistics = zip(*grown, strict=True)
        yield from ask(AddTrees(model=name, trees=trees))
        loss = (yield from log_loss(name, validation)) if validation and settings.early_stopping else None
        rounds.append(Round(trees=trees, statistics=statistics, loss=loss))
        journal.write(name, len(rounds) - 1, rounds[-1])
        progress(len(rounds), settings.trees)
    progress(len(rounds), len(rounds))
    kept = rounds[: _best(rounds)]
    ensemble = ensemble_of(kept)
    if grower.noisy:
        if len(kept) < len(rounds):
            yield from ask(UseModel(model=name, fitted=Boosted(ensemble=ensemble)))
        ensemble = yield from _recentre(name, ensemble, training)
    yield from ask(UseModel(model=name, fitted=Boosted(ensemble=ensemble)))
    return Boosted(ensemble=ensemble, statistics=tuple(entry for round_ in kept for entry in round_.statistics))
