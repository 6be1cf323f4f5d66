"""The figures of finished models, on patients whom they have not seen."""

from fedward_server.alarms import score_alarms
from fedward_server.division import Division
from fedward_server.evaluation import evaluate
from fedward_server.results import Examined
from fedward_server.steps import Step, each
from fedward_shared.census import Census
from fedward_shared.model_folder import Model
from fedward_shared.study import Study


def examine(
    study: Study, models: dict[str, Model], chosen: str, test: Census | None, division: Division | None
) -> Step[Examined]:
    """The sites hold each of the finished `models` under its name. There is no `division` if none was trained."""
    if not test:
        return Examined()
    thresholds = {name: model.description.threshold for name, model in models.items()}
    return Examined(
        test=(yield from each({name: evaluate(name, study, test) for name in models})),
        alarms=(
            yield from each({name: score_alarms(name, test, at) for name, at in thresholds.items() if at is not None})
        ),
    )


def examine_briefly(study: Study, names: list[str], test: Census, first: bool) -> Step[Examined]:
    """For a held-out site, or a round of cross-validation. Without test patients, the `first` round is the report's."""
    return Examined(test=(yield from each({name: evaluate(name, study, test) for name in names})))
