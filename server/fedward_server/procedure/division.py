"""All of a study's models, trained on one division of the patients: the study's own, a fold, or without a site."""

from dataclasses import replace
from typing import NamedTuple

from fedward_server.cohort.census import take_census
from fedward_server.cohort.filters import filter_features
from fedward_server.cohort.survey import Spread, survey_features, survey_size, tell_medians
from fedward_server.jobs import Job
from fedward_server.journal import Journal
from fedward_server.procedure.tuning import Trained, needs_validation, train
from fedward_server.results import Progress
from fedward_server.steps import Step, each, together, within
from fedward_server.trees.anomaly import grow_detector
from fedward_shared.census import Census
from fedward_shared.models.combined import WithAnomalyScore
from fedward_shared.study import Study
from fedward_shared.views import Change


class Division(NamedTuple):
    """`surveyed` has every feature's spread, and `left_out` says why the job lacks some."""

    job: Job
    surveyed: list[Spread]
    left_out: dict[str, str]
    models: dict[str, Trained]


def train_division(
    study: Study, journal: Journal, progress: Progress, final: bool, development: Census | None = None
) -> Step[Division]:
    """The study's options are settled. The sites are left holding each model under its name."""
    validation = None
    if needs_validation(study, final):
        validation, training = yield from together([take_census(study, "validation"), take_census(study, "train")])
    else:
        training = development or (yield from take_census(study, "development"))
    surveyed = yield from survey_features(study, training, survey_size(study.to_train.values()))
    if final:
        yield from tell_medians(study, training, surveyed)
    spreads, left_out = yield from filter_features(study, training, surveyed)
    job = Job(study, training, validation, spreads, journal, progress)
    if not study.preparation.anomaly_score:
        return Division(job, surveyed, left_out, (yield from _train_all(job, final)))
    change, detector = yield from grow_detector(job)
    models = yield from within(change, _train_with_score(change, job, final), study.to_train)
    wrapped = {
        name: replace(model, fitted=WithAnomalyScore(inner=model.fitted, detector=detector))
        for name, model in models.items()
    }
    return Division(job, surveyed, left_out, wrapped)


def _train_all(job: Job, final: bool) -> Step[dict[str, Trained]]:
    return each({name: train(name, job, final) for name in job.study.to_train})


def _train_with_score(change: Change, job: Job, final: bool) -> Step[dict[str, Trained]]:
    own = yield from job.after(change, job.training.split, job.validation is not None)
    *_, score = yield from survey_features(own.study, own.training, survey_size(own.study.to_train.values()))
    return (yield from _train_all(replace(own, spreads=[*job.spreads, score]), final))
