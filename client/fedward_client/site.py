"""What a site keeps during a run. All of it can be rebuilt from its cases and the models so far."""

import hashlib
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from fedward_client.cases import Cases, Cohort
from fedward_client.hashing import combine
from fedward_shared.arrays import Floats
from fedward_shared.query import Split
from fedward_shared.study import Study

T = TypeVar("T")


class Scorer(Protocol):
    """A model as a site holds it."""

    @property
    def digest(self) -> bytes:
        """Changes whenever the model's answers could, so that new answers get new noise."""

    def risks(self, split: Split) -> Floats:
        """Shape (outcomes, rows of the split)."""


class Site:
    def __init__(self, study: Study, cases: Cases, name: str = "") -> None:
        self.study, self.cases, self.name = study, cases, name
        self.models: dict[str, Scorer] = {}
        self._cache: dict[Hashable, Any] = {}

    @cached_property
    def _everyone(self) -> Cohort:
        return Cohort.of(self.cases, self.study.seed)

    def cohort(self, split: Split) -> Cohort:
        return self.cached(split, lambda: self._everyone.split(split, self.study))

    def cached(self, key: Hashable, build: Callable[[], T]) -> T:
        if key not in self._cache:
            self._cache[key] = build()
        value: T = self._cache[key]
        return value

    @cached_property
    def fingerprint(self) -> bytes:
        """Stands for the cases, in any order, and for their division into splits."""
        splits = f"{self.study.seed} {self.study.validation.model_dump_json()}"
        keys = self.cases.keys
        for values in self.cases.extras.values():
            keys = combine(keys, values.view(f"u{values.itemsize}").astype(np.uint64))
        return hashlib.sha256(np.sort(keys).tobytes() + splits.encode()).digest()
