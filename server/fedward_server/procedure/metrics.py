"""The figure by which settings and models are chosen, and the threshold at which a model is used."""

from fedward_server.evidence.alarms import choose_threshold, utility
from fedward_server.evidence.decisions import Rule, overall, threshold_at
from fedward_server.evidence.evaluation import log_loss, quick_auroc
from fedward_server.steps import Step
from fedward_shared.census import Census
from fedward_shared.models.kinds import TwoStep
from fedward_shared.study import Study


def score(model: str, study: Study, census: Census) -> Step[float]:
    """Return the study's metric on patients whom the model did not train on."""
    match metric := study.validation.metric:
        case "log-loss":
            return (yield from log_loss(model, census))
        case "auroc":
            return (yield from quick_auroc(model, study, census))
        case "utility":
            return (yield from utility(model, census, (yield from choose_threshold(model, census))))
    return (yield from overall(model, study, census, rule_for(model, study, census, 0.5)))[metric]


def best(scores: dict[str, float], study: Study) -> str:
    """Of equals, the first wins."""
    return (min if study.validation.metric == "log-loss" else max)(scores, key=scores.__getitem__)


def rule_for(model: str, study: Study, census: Census, threshold: float) -> Rule:
    """A risk that the study gives goes before `threshold`. With several classes, neither is used."""
    if not study.layout.classes:
        return Rule((study.threshold and study.threshold.risk) or threshold)
    return Rule(commonest=int(census.class_rows.argmax()) if isinstance(study.options(model), TwoStep) else None)


def wants_threshold(study: Study) -> bool:
    """Whether each model gets a threshold that is chosen on patients whom it did not train on."""
    return bool(study.sensitivity or (not study.threshold and study.task and study.task.has_utility))


def threshold_for(model: str, study: Study, census: Census) -> Step[float]:
    if study.sensitivity:
        return threshold_at(study.sensitivity, model, study, census)
    return choose_threshold(model, census)
