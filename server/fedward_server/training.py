"""A whole study as one step: count, bin, train, choose, test."""

from functools import partial

from fedward_server.census import count_cohort, take_census
from fedward_server.evaluation import evaluate, log_loss
from fedward_server.results import ModelResults, Outcome, Progress, SplitCounts
from fedward_server.steps import Step, together
from fedward_server.trees.binning import bin_edges, feature_cells
from fedward_server.trees.boosting import boost
from fedward_server.trees.defaults import choose_settings
from fedward_shared.census import Census
from fedward_shared.study import Study
from fedward_shared.trees.xgboost_format import write_xgboost


def run_study(study: Study, progress: Progress) -> Step[Outcome]:
    censuses = yield from count_cohort(study)
    training, validation, test = censuses["development"], None, censuses.get("test")
    settings = {name: choose_settings(options, study, training) for name, options in study.models.items()}
    if len(settings) > 1 or any(model.early_stopping for model in settings.values()):
        validation = yield from take_census(study, "validation")
        training = yield from take_census(study, "train")
    cells = yield from feature_cells(study, training, max(model.bins for model in settings.values()))
    trained = yield from together(
        boost(name, study, model, bin_edges(study, cells, model.bins), training, validation, partial(progress, name))
        for name, model in settings.items()
    )
    losses = (yield from together(log_loss(name, validation) for name in settings)) if validation else None
    tests = (yield from together(evaluate(name, study, test) for name in settings)) if test else None
    models = {
        name: ModelResults(
            trees=len(trained[i].ensemble.rounds),
            validation_log_loss=losses[i] if losses else None,
            test=tests[i] if tests else None,
        )
        for i, name in enumerate(settings)
    }
    return Outcome(
        study=study.model_copy(update={"models": {name: model.as_options() for name, model in settings.items()}}),
        splits={census.split: _counts(study, census) for census in (training, validation, test) if census},
        chosen=min(models, key=lambda name: models[name].validation_log_loss or 0),
        models=models,
        model_files={
            name: write_xgboost(model.ensemble, model.statistics, study.layout)
            for name, model in zip(settings, trained, strict=True)
        },
    )


def _counts(study: Study, census: Census) -> SplitCounts:
    class_rows = dict(zip(study.layout.class_names, census.class_rows.tolist(), strict=True))
    return SplitCounts(patients=census.patients, rows=census.rows, class_rows=class_rows)
