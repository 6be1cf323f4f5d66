"""Clinical tasks: the part of a study that turns records into cases."""

from typing import Any

from fedward_shared.documents import Section
from fedward_shared.table import Table


class Task(Section):
    name: str

    @property
    def layout(self) -> Table:
        """The columns of the cases that the task makes."""
        raise NotImplementedError

    @property
    def default_models(self) -> dict[str, dict[str, Any]]:
        """The study's `models` section, where it has none."""
        raise NotImplementedError

    @property
    def measurements(self) -> dict[str, str]:
        """The features whose median says something about units, each with its concept."""
        raise NotImplementedError

    @property
    def has_utility(self) -> bool:
        """Whether its cases carry `gains`, by which a threshold is chosen and scored."""
        raise NotImplementedError

    @property
    def second_label(self) -> str | None:
        """The name of a label that is compared with the first by Cohen's kappa, if the study asks for one."""
        raise NotImplementedError
