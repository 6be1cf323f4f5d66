"""A list of entries, and the columns that it fixes."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Annotated, Any, Self

from pydantic import PlainValidator, model_serializer, model_validator

from fedward_shared.documents import Section, repeats
from fedward_shared.errors import FedwardError
from fedward_shared.features.columns import Aggregate, Attribute, Column, Events, Trait
from fedward_shared.features.entries import COUNTED, Attributes, Entry, Patient, Scores, Values, Ward, entry_of
from fedward_shared.features.sequences import Sequence
from fedward_shared.features.tags import unknown
from fedward_shared.table import MAX_FEATURES, Feature
from fedward_shared.vocabulary.concepts import CONCEPTS, Concept

ENTRIES = {kind.key: kind for kind in (Values, Sequence, Scores, Patient, Ward, Attributes)} | COUNTED


class FeatureSchema(Section):
    """Written as a plain list of entries. Their order is the order of the columns."""

    entries: tuple[Annotated[Entry, PlainValidator(lambda data: entry_of(data, ENTRIES))], ...]

    @model_validator(mode="before")
    @classmethod
    def _from_list(cls, data: Any) -> Any:
        if isinstance(data, list | tuple):
            return {"entries": data}
        if isinstance(data, dict) and "entries" in data:
            return data
        raise ValueError("write the features as a list, with a dash before each entry")

    @model_serializer
    def _to_list(self) -> Any:
        """Each entry with its kind first, and with its defaults, so that a saved study outlives a change in them."""
        return [{entry.key: None} | entry.model_dump(mode="json", exclude_none=True) for entry in self.entries]

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = [name for name, _ in islice(self._expand(), MAX_FEATURES + 1)]
        if not names:
            raise ValueError("the list is empty. Add an entry, as in {values: heart_rate, window: 24h}")
        if len(names) > MAX_FEATURES:
            raise ValueError(f"the entries make over {MAX_FEATURES:,} columns. Use fewer windows or steps")
        if repeated := repeats(names):
            raise ValueError(f"two entries make the column {', '.join(repeated[:5])}. Remove it from one")
        return self

    def _expand(self) -> Iterator[tuple[str, Column]]:
        for entry in self.entries:
            yield from entry.expand()

    @cached_property
    def definitions(self) -> dict[str, Column]:
        """What each column holds, in matrix order."""
        return dict(self._expand())

    @cached_property
    def columns(self) -> dict[str, Feature]:
        """Each column's type, in matrix order."""
        return {
            name: Feature.model_validate(
                column.categories if isinstance(column, Trait | Attribute) and column.categories else "number"
            )
            for name, column in self.definitions.items()
        }

    @property
    def measurements(self) -> dict[str, str]:
        """For each concept that has one, the first column that holds its last value as measured."""
        found: dict[str, str] = {}
        for name, column in self.definitions.items():
            match column:
                case Aggregate(source=str(concept), take="last", fill=False) if "/" not in concept:
                    found.setdefault(concept, name)
        return {name: concept for concept, name in found.items()}

    @property
    def tables(self) -> tuple[str, ...]:
        """The tables of records that the entries read."""
        inner = (event for entry in self.entries if isinstance(entry, Sequence) for event in entry.events)
        return tuple(dict.fromkeys(entry.table for entry in (*self.entries, *inner)))

    def sequences(self, matrix: Any) -> list[Any]:
        """Return a view of shape (cases, steps, channels) of a (features, cases) matrix for each sequence entry."""
        views, row = [], 0
        for entry in self.entries:
            rows = sum(1 for _ in entry.expand())
            if isinstance(entry, Sequence):
                block = matrix[row : row + rows].reshape(entry.steps, rows // entry.steps, matrix.shape[1])
                views.append(block.transpose(2, 0, 1))
            row += rows
        return views

    def check(self, concepts: Mapping[str, Concept]) -> None:
        """Refuse concepts that neither the shared vocabulary nor the study's own `concepts` define well enough."""
        known = CONCEPTS | dict(concepts)
        problems = [problem for column in self.definitions.values() for problem in _concept_problems(column, known)]
        if problems:
            raise FedwardError(*(f"features: {problem}" for problem in dict.fromkeys(problems)))


def _concept_problems(column: Column, known: Mapping[str, Concept]) -> Iterator[str]:
    match column:
        case Aggregate(source=str(source)):
            names, needs_normal = source.split("/"), column.fill or column.bounds == "normal"
        case Aggregate(source=Events(kind="measurements", keys=keys)):
            names, needs_normal = list(keys), False
        case _:
            return
    for name in names:
        if name not in known:
            yield unknown(name, known, "a concept", "Correct it, or define it under `concepts`.")
        elif needs_normal and not known[name].normal:
            yield f"{name} has no normal range. Use it without `fill`, and give a `range` to count against."
