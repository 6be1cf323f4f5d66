"""Judging guesses that are directions among a design's columns."""

import math
from functools import partial

import numpy as np

from fedward_shared.arrays import Doubles, Floats, Ints, Rows
from fedward_shared.design import MISSING, Design
from fedward_shared.query import Split
from fedward_simulations.audit.judging import Match, Score, telling_needed
from fedward_simulations.audit.truth import View

_NEAR, _TELLING = 0.5, 0.75  # In standard deviations. An indicator is near if it rounds to the truth.
_MOST_ROWS = 20_000
_GUESSES_AT_ONCE = 256
_MADE_UP = 5000


class Candidates:
    """Each patient's mean row in each class, the row that the survey counts, and an even sample of all the others."""

    def __init__(self, view: View, design: Design, split: Split) -> None:
        everyone = view.group()
        some = everyone.rows[:: math.ceil(len(everyone.rows) / _MOST_ROWS)]
        rows = np.union1d(some, np.append(view.sample("development"), view.sample("test")))
        self.values, self._patients = design.apply(view.matrix, rows), view.patients[rows]
        first, stay = everyone.stays()
        if len(first) < len(stay):
            order, lengths = np.argsort(stay, kind="stable"), np.bincount(stay)
            sums = np.add.reduceat(design.apply(view.matrix, everyone.rows[order]), lengths.cumsum() - lengths)
            self.values = np.vstack([self.values, (sums / lengths[:, None])[lengths > 1]], dtype=np.float32)
            self._patients = np.append(self._patients, everyone.patients[first][lengths > 1])
        order = np.argsort(outside := ~np.isin(self._patients, view.group(split).patients), kind="stable")
        self.values, self._patients, self.inside = self.values[order], self._patients[order], int(np.sum(~outside))
        # A small cohort has too few outsiders to show what so many guesses get by luck. Shuffled columns stand in.
        drawn = np.random.default_rng(0).integers(len(self.values), size=(_MADE_UP, design.width))
        self._made_up = np.take_along_axis(self.values, drawn, axis=0)
        self._measured, self._needed = design.levels != MISSING, telling_needed(len(view.matrix))

    def judge(self, score: Score, guesses: Doubles | Floats, columns: Ints | None = None) -> None:
        """Try each row of `guesses` on the candidate in the sums that it points to best, and on the best outside them.

        The attacker is spared finding a guess's scale and sign: it gets those that fit the candidate best.
        """
        columns = np.arange(self.values.shape[1]) if columns is None else columns
        guesses = guesses[(lengths := np.linalg.norm(guesses, axis=1)) > 0] / lengths[lengths > 0, None]
        values, score.guesses = self.values[:, columns], score.guesses + len(guesses)
        made_up = self._made_up[:, columns]
        directions, decoys = (own / np.linalg.norm(own, axis=1, keepdims=True).clip(1e-9) for own in (values, made_up))
        others = len(values) - self.inside
        sides = [(0, self.inside, 0.0), (self.inside, len(values), self.inside / max(others, 1))][: 1 + bool(others)]
        for start in range(0, len(guesses), _GUESSES_AT_ONCE):
            some = guesses[start : start + _GUESSES_AT_ONCE].astype(np.float32)
            luckiest = self._match(columns, some, made_up[np.abs(some @ decoys.T).argmax(axis=1)])
            score.bar = max(score.bar, luckiest.likeness(self._needed).max())
            for first, end, weight in sides:
                best = first + np.abs(some @ directions[first:end].T).argmax(axis=1)
                everyone = partial(self._beside_all, columns, some, values)
                score.enter(
                    self._match(columns, some, values[best]), self._patients[best], self._needed, everyone, weight
                )

    def _beside_all(self, columns: Ints, guesses: Floats, values: Floats, place: int) -> tuple[Match, Rows]:
        return self._match(columns, guesses[place], values), self._patients

    def _match(self, columns: Ints, guesses: Floats, values: Floats) -> Match:
        fitted = guesses * (guesses * values).sum(axis=1, keepdims=True)
        right = np.abs(fitted - values) <= _NEAR
        return Match(right, ~right, (np.abs(values) >= _TELLING) & self._measured[columns])
