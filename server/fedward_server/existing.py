"""Models that a study evaluates without training them."""

from pathlib import Path
from typing import Any

from fedward_server.journal import Journal
from fedward_shared.errors import FedwardError, Problems
from fedward_shared.kinds import ExistingModel
from fedward_shared.model_folder import Description, Model, read_model
from fedward_shared.study import Study


def pin(study: Study, folder: Path, journal: Journal) -> Study:
    """Put each existing model in the journal, and its hash in place of its path, which is relative to `folder`.

    The study then names exactly the models that the sites approve, and no path of the coordinator's.
    """
    models, trained_on = dict(study.models), []
    for name, options in study.models.items():
        if isinstance(options, ExistingModel):
            with Problems.raised_at(f"The study: models.{name}"):
                model = _read(study, options, folder)
            journal.write(name, 0, model)
            models[name] = ExistingModel(kind="existing", sha256=model.fitted.digest())
            trained_on.append(model.description)
    if not trained_on:
        return study
    return Study.parse(study.model_dump() | _unseen_patients(study, trained_on) | {"models": models}, "The study")


def pinned(name: str, options: ExistingModel, journal: Journal) -> Model:
    models = journal.read(name, Model)
    if not models or models[0].fitted.digest() != options.sha256:
        raise FedwardError(f"The run's copy of the model {name} is damaged. Start the run again.")
    return models[0]


def _read(study: Study, options: ExistingModel, folder: Path) -> Model:
    if options.path is None:
        raise FedwardError("give the `path` of the model's folder, or of its run.")
    model = read_model(folder / Path(options.path).expanduser())
    ours, theirs = study.layout, model.description.layout
    same_columns = list(ours.features.items()) == list(theirs.features.items()) and study.task == model.description.task
    same_classes = (study.risk_names, ours.positive) == (model.description.risk_names, theirs.positive)
    if not (same_columns and same_classes):
        raise FedwardError(
            "the model has other features or classes. Copy `table` or `task`, and `preparation`, from its model.yaml."
        )
    if options.sha256 not in (None, model.fitted.digest()):
        raise FedwardError("the model at `path` is not the one that `sha256` names. Remove one of the two.")
    return model


def _is_later(study: Study, model: Description) -> bool:
    start, end = study.period and study.period.start, model.period and model.period.end
    return bool(start and end and end < start)


def may_have_seen(study: Study, model: Description) -> bool:
    """Whether, at the hospitals that trained the model, some of the study's test cases were training cases."""
    same_draw = study.seed == model.seed and study.validation.by == model.by
    same_test = same_draw and study.validation.test_fraction <= model.test_fraction
    return not (same_test or _is_later(study, model))


def _unseen_patients(study: Study, models: list[Description]) -> dict[str, Any]:
    """Return settings under which no model is tested on cases that it learned from, where the study gives none."""
    settings: dict[str, Any]
    if all(_is_later(study, model) for model in models):
        settings = {} if study.trains else {"validation": {"test_fraction": 1}}
    elif len({(model.seed, model.by) for model in models}) == 1:
        fraction = min(model.test_fraction for model in models)
        settings = {"seed": models[0].seed, "validation": {"test_fraction": fraction, "by": models[0].by}}
    elif "seed" in study.model_fields_set:
        settings = {}
    else:
        raise FedwardError("The existing models kept different patients for their tests. Give a later `period`.")
    return {key: value for key, value in settings.items() if key not in study.model_fields_set}
