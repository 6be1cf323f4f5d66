"""The figure by which settings and models are chosen."""

from fedward_server.alarms import choose_threshold, score_alarms
from fedward_server.evaluation import evaluate, log_loss
from fedward_server.steps import Step
from fedward_shared.census import Census
from fedward_shared.study import Study


def score(model: str, study: Study, census: Census) -> Step[float]:
    """Return the study's metric on patients whom the model did not train on."""
    match study.validation.metric:
        case "auroc":
            return (yield from evaluate(model, study, census)).auroc or 0.5
        case "utility":
            return (yield from score_alarms(model, census, (yield from choose_threshold(model, census)))).utility
    return (yield from log_loss(model, census))


def best(scores: dict[str, float], study: Study) -> str:
    """Of equals, the first wins."""
    return (min if study.validation.metric == "log-loss" else max)(scores, key=scores.__getitem__)


def wants_threshold(study: Study) -> bool:
    """Whether each model gets a threshold that is chosen on patients whom it did not train on."""
    return bool(study.task and study.task.has_utility)


def threshold_for(model: str, study: Study, census: Census) -> Step[float]:
    return choose_threshold(model, census)
