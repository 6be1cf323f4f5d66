"""The error that users see."""

from collections.abc import Iterator
from contextlib import contextmanager


class FedwardError(Exception):
    """One or more problems, each a sentence or two that name the place, the cause and the remedy."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(self.problems)


class Problems(list[str]):
    """Gathers problems, so that the user hears of all of them at once."""

    @contextmanager
    def at(self, place: str = "") -> Iterator[None]:
        """Record the problems raised inside the block under `place`, and carry on after it."""
        try:
            yield
        except FedwardError as error:
            self.extend(f"{place}: {problem}" if place else problem for problem in error.problems)

    @classmethod
    @contextmanager
    def raised_at(cls, place: str) -> Iterator[None]:
        """Let the problems raised inside the block go on their way, under `place`."""
        with (problems := cls()).at(place):
            yield
        problems.raise_any()

    def raise_any(self) -> None:
        if self:
            raise FedwardError(*self)
