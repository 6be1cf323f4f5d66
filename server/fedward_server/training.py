"""A whole study as one step: count, bin, train, choose, test."""

from functools import partial

from fedward_server.alarms import choose_threshold, score_alarms
from fedward_server.census import count_cohort, label_agreement, take_census
from fedward_server.evaluation import evaluate, log_loss
from fedward_server.existing import may_have_seen, pinned
from fedward_server.journal import Journal
from fedward_server.results import ModelResults, Outcome, Progress, SplitCounts
from fedward_server.steps import Step, ask, together
from fedward_server.trees.binning import Spread, choose_bins, survey_features
from fedward_server.trees.boosting import boost
from fedward_server.trees.defaults import choose_settings
from fedward_shared.census import Census
from fedward_shared.model_folder import Description, Model
from fedward_shared.study import BoostedTrees, ExistingModel, Study
from fedward_shared.trees.queries import UseTrees
from fedward_shared.trees.xgboost_format import write_xgboost


def run_study(study: Study, progress: Progress, journal: Journal | None = None) -> Step[Outcome]:
    """With the journal of an interrupted run, this ends as that run would have, and redoes only an unfinished round."""
    journal = journal or Journal()
    censuses = yield from count_cohort(study)
    training, validation, test = censuses.get("development"), None, censuses.get("test")
    second_label, has_utility = study.task and study.task.second_label, study.task and study.task.has_utility
    agreement = (yield from label_agreement(second_label, list(censuses.values()))) if second_label else None
    settings, spreads = {}, list[Spread]()
    if training:
        to_train = {name: options for name, options in study.models.items() if isinstance(options, BoostedTrees)}
        settings = {name: choose_settings(options, study, training) for name, options in to_train.items()}
        if has_utility or len(settings) > 1 or any(model.early_stopping for model in settings.values()):
            validation, training = yield from together([take_census(study, "validation"), take_census(study, "train")])
        spreads = yield from survey_features(study, training, max(model.bins for model in settings.values()))

    def train(name: str, training: Census) -> Step[tuple[Model, ModelResults]]:
        binning = choose_bins(study, spreads, settings[name].bins)
        boosted = yield from boost(
            name, study, settings[name], binning, training, validation, partial(progress, name), journal
        )
        description = Description(
            name=study.name,
            table=study.table,
            task=study.task,
            threshold=(yield from choose_threshold(name, validation)) if validation and has_utility else None,
            seed=study.seed,
            test_fraction=study.validation.test_fraction,
            period=study.period,
        )
        model = Model(
            description=description, trees_json=write_xgboost(boosted.ensemble, boosted.statistics, study.layout)
        )
        loss = (yield from log_loss(name, validation)) if validation else None
        return model, (yield from _test(name, study, test, model, len(boosted.ensemble.rounds), loss))

    def reuse(name: str, options: ExistingModel) -> Step[tuple[Model, ModelResults]]:
        model = pinned(name, options, journal)
        yield from ask(UseTrees(model=name, ensemble=model.ensemble))
        results = yield from _test(name, study, test, model, len(model.ensemble.rounds), None)
        return model, results.model_copy(update={"may_have_seen_test": may_have_seen(study, model.description)})

    steps = {name: train(name, training) for name in settings if training}
    steps |= {
        name: reuse(name, options) for name, options in study.models.items() if isinstance(options, ExistingModel)
    }
    finished = dict(zip(steps, (yield from together(steps.values())), strict=True))
    models = {name: results for name, (_, results) in finished.items()}
    resolved = study.models | {name: model.as_options() for name, model in settings.items()}
    return Outcome(
        study=study.model_copy(update={"models": resolved}),
        splits={census.split: _counts(study, census) for census in (training, validation, test) if census},
        # An existing model may have learned from today's validation patients, so it does not compete.
        chosen=min(settings or models, key=lambda name: models[name].validation_log_loss or 0),
        models=models,
        saved={name: model for name, (model, _) in finished.items()},
        agreement=agreement,
    )


def _test(
    name: str, study: Study, census: Census | None, model: Model, trees: int, loss: float | None
) -> Step[ModelResults]:
    threshold = model.description.threshold
    return ModelResults(
        trees=trees,
        validation_log_loss=loss,
        test=(yield from evaluate(name, study, census)) if census else None,
        alarms=(yield from score_alarms(name, census, threshold)) if census and threshold is not None else None,
    )


def _counts(study: Study, census: Census) -> SplitCounts:
    class_rows = dict(zip(study.layout.class_names, census.class_rows.tolist(), strict=True))
    return SplitCounts(patients=census.patients, rows=census.rows, class_rows=class_rows)
