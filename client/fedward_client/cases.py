"""A site's cases in the study's terms, and their division into splits."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fedward_client.hashing import combine, content_keys, occurrences, salted
from fedward_shared.arrays import Bins, Floats, Ints, Keys, Rows
from fedward_shared.query import Split
from fedward_shared.study import Study


@dataclass(frozen=True)
class Cases:
    """`matrix` has shape (features, rows), with NaN for missing and a category as its code."""

    matrix: Floats
    labels: Bins
    patients: Keys
    keys: Keys

    @classmethod
    def of(cls, matrix: Floats, labels: Bins, patients: Keys | None) -> Self:
        """Without `patients`, each row is a patient, known by its contents and their occurrence number."""
        contents = content_keys(matrix, labels)
        if patients is None:
            patients = combine(contents, occurrences(contents))
        return cls(matrix, labels, patients, combine(contents, patients))

    def take(self, rows: Ints) -> "Cases":
        return Cases(self.matrix.take(rows, axis=1), self.labels[rows], self.patients[rows], self.keys[rows])


@dataclass(frozen=True)
class Cohort:
    """The rows of one split, a patient's next to each other. Row `i` is column `rows[i]` of `matrix`."""

    matrix: Floats
    rows: Rows
    labels: Bins
    keys: Keys
    draws: Keys  # A row's patient as a uniform, seeded number. They rise, so every split is a slice.

    @classmethod
    def of(cls, cases: Cases, seed: int) -> Self:
        draws = salted(cases.patients, seed)
        rows = np.argsort(draws, kind="stable").astype(np.uint32)
        return cls(cases.matrix, rows, cases.labels[rows], salted(cases.keys[rows], seed), draws[rows])

    def split(self, split: Split, study: Study) -> "Cohort":
        test = study.validation.test_fraction
        held = test + study.validation.validation_fraction
        shares = {"test": (0, test), "validation": (test, held), "train": (held, 1), "development": (test, 1)}[split]
        part = slice(*np.searchsorted(self.draws >> np.uint64(1), [np.uint64(share * 2**63) for share in shares]))
        return Cohort(self.matrix, self.rows[part], self.labels[part], self.keys[part], self.draws[part])

    @cached_property
    def starts(self) -> Ints:
        """Where each patient's rows begin."""
        return np.flatnonzero(np.diff(self.draws, prepend=~self.draws[:1]))

    @cached_property
    def patients(self) -> Rows:
        """Each row's patient, numbered from 0."""
        return np.repeat(np.arange(len(self.starts), dtype=np.uint32), np.diff(self.starts, append=len(self.rows)))
