"""A coordinator step is a generator that yields queries and receives their totals. It knows nothing of transport."""

from collections.abc import Callable, Generator, Iterable
from itertools import islice
from typing import Any, TypeAlias, TypeVar

from fedward_shared.arrays import Ints
from fedward_shared.query import Query

T = TypeVar("T")
Step: TypeAlias = Generator[list[Query], list[Ints], T]


def ask(query: Query) -> Step[Ints]:
    (total,) = yield [query]
    return total


def together(steps: Iterable[Step[T]]) -> Step[list[T]]:
    """Advance the steps side by side, so that their queries share exchanges, and return their results in order."""
    running = dict(enumerate(steps))
    results: dict[int, T] = {}
    totals: dict[int, Any] = dict.fromkeys(running)
    while True:
        asked = {}
        for i, received in totals.items():
            try:
                asked[i] = running[i].send(received)
            except StopIteration as stop:
                results[i] = stop.value
        if not asked:
            return [results[i] for i in running]
        answers = iter((yield [query for queries in asked.values() for query in queries]))
        totals = {i: list(islice(answers, len(queries))) for i, queries in asked.items()}


def drive(step: Step[T], total: Callable[[list[Query]], list[Ints]]) -> T:
    """Run a step to its end, with `total` to answer its queries."""
    totals: Any = None
    while True:
        try:
            queries = step.send(totals)
        except StopIteration as stop:
            result: T = stop.value
            return result
        totals = total(queries)
