"""Clinical tasks: the part of a study that turns records into cases."""

from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from fedward_shared.documents import Section
from fedward_shared.features.tags import unknown
from fedward_shared.tasks.antibiotic_review import AntibioticReview
from fedward_shared.tasks.base import BaseTask
from fedward_shared.tasks.bloodstream_infection import BloodstreamInfection
from fedward_shared.tasks.empiric_therapy import EmpiricTherapy
from fedward_shared.tasks.own_cases import OwnCases
from fedward_shared.tasks.sepsis_warning import SepsisWarning
from fedward_shared.tasks.susceptibility import Susceptibility

__all__ = ["TASKS", "BaseTask", "Task", "parse_task"]

TASKS: dict[str, type[BaseTask]] = {
    "sepsis-warning": SepsisWarning,
    "bloodstream-infection": BloodstreamInfection,
    "susceptibility": Susceptibility,
    "antibiotic-review": AntibioticReview,
    "empiric-therapy": EmpiricTherapy,
    "own-cases": OwnCases,
}


def _by_name(data: Any) -> Any:
    if isinstance(data, BaseTask):
        return data
    options = {"name": data} if isinstance(data, str) else data
    if not isinstance(options, dict) or "name" not in options:
        raise ValueError(f"give a task's name, alone or as `name` among its options. Use one of: {', '.join(TASKS)}")
    if (name := str(options["name"])) not in TASKS:
        raise ValueError(unknown(name, TASKS, "a task"))
    return TASKS[name].model_validate(options)


# A field that takes a task's name, or its options, and holds the task's own class.
Task = Annotated[SerializeAsAny[BaseTask], BeforeValidator(_by_name)]


class _Alone(Section):
    task: Task


def parse_task(data: object) -> BaseTask:
    """Read what a study would have under `task`."""
    return _Alone.parse({"task": data}, "").task
