"""The entry that lays a patient's past out in steps, for sequence models."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, field_serializer, model_validator

from fedward_shared.documents import Some, as_list
from fedward_shared.features.columns import Aggregate, DaysBack, Events
from fedward_shared.features.entries import COUNTED, Counted, Entry, Measured, Named, check_fill, column_name, entry_of
from fedward_shared.features.windows import DurationText, Eventful, Window, duration, split_duration


def _event(data: Any) -> Entry:
    if isinstance(data, dict) and {"window", "take"} & set(data):
        raise ValueError("events are counted in each step. Remove `window` and `take`")
    return entry_of(data, COUNTED)


class Sequence(Entry):
    """Equal steps that end at the prediction time, oldest first.

    Each has a value a concept, their masks, and a count of each kind of `events`. With `skip_empty`, steps in which
    nothing happened are left out, and each that remains ends with how many days back it starts.
    """

    key = "sequence"
    sequence: Some[Measured]
    events: Annotated[tuple[Annotated[Counted, PlainValidator(_event)], ...], BeforeValidator(as_list)] = ()
    step: DurationText
    steps: Annotated[int, Field(ge=1, le=1000)]
    skip_empty: bool = False
    take: Literal["last", "first", "min", "max", "mean", "sum"] = "mean"
    carry: DurationText | None = None
    fill: Literal["normal"] | None = None
    mask: bool = True

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.fill:
            check_fill(self.sequence, (self.take,))
        if self.carry and self.take == "sum":
            raise ValueError("an amount that is carried forward would count twice. Remove `carry`")
        if self.carry and self.skip_empty:
            raise ValueError("with `skip_empty`, steps may be years apart. Remove `carry`")
        return self

    @field_serializer("events")
    def _events_as_written(self, events: tuple[Counted, ...]) -> list[dict[str, Any]]:
        return [entry.model_dump(mode="json", exclude={"window", "take"}, exclude_none=True) for entry in events]

    def expand(self) -> Named:
        counted = [source for entry in self.events for source in entry.sources()]
        for back in reversed(range(self.steps)):
            text, window = self._step(back, [source for _, source in counted])
            start = (back + 1) * duration(self.step)
            carry = Window(start + duration(self.carry), start) if self.carry else None
            for source in self.sequence:
                name = column_name(source, self.take, text, "carried" * bool(carry), "filled" * bool(self.fill))
                yield name, Aggregate(source, self.take, window, carry=carry, fill=bool(self.fill))
            for source in self.sequence if self.mask else ():
                yield column_name(source, "missing", text), Aggregate(source, "missing", window)
            for name, events in counted:
                yield column_name(name, "count", text), Aggregate(events, "count", window)
            if self.skip_empty:
                yield column_name("days_back", text), DaysBack(window)

    def _step(self, back: int, counted: list[Events]) -> tuple[str, Window]:
        if self.skip_empty:
            start, end = (Eventful((*self.sequence, *counted), duration(self.step), n) for n in (back + 1, back))
            return f"{self.step}_step_{back + 1}", Window(start, end if back else 0)
        number, unit = split_duration(self.step)
        text = f"{(back + 1) * number}{unit}..{back * number}{unit}"
        return text, Window.parse(text)
