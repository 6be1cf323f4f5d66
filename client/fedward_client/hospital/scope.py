"""Whether a query belongs to the approved study, as far as one site can tell without the pooled counts."""

from collections.abc import Iterable, Iterator

import numpy as np

from fedward_client.cases import Cohort
from fedward_client.site import Site
from fedward_shared.alarms import AlarmSums, GainHistogram
from fedward_shared.cells import FeatureCells, FeatureLevels
from fedward_shared.census import CountAgreement, CountClasses, CountStays
from fedward_shared.query import ModelQuery, Query, Split
from fedward_shared.scores import AurocSpread, CurveSums, RiskHistogram, SplitSums
from fedward_shared.secure_sum.protocol import Refusal, RefusedError
from fedward_shared.study import BoostedTrees
from fedward_shared.trees.queries import AddTrees, GrowLevel, StartBoosting, Units, UseTrees
from fedward_shared.trees.tree import NODE, Binning, Ensemble, Tree

Checks = Iterator[tuple[bool, str]]  # Whether something holds, and what the query asks for if it does not.


class Scope:
    """Follows the models that it lets through, so as to hold later queries to them."""

    def __init__(self, site: Site) -> None:
        self._site, self._study = site, site.study
        self._starts: dict[str, StartBoosting] = {}
        self._rounds: dict[str, list[bytes]] = {}
        self._caps: dict[Split, tuple[int, ...]] = {}

    def check(self, query: Query) -> None:
        for holds, excess in self._checks(query):
            if not holds:
                raise RefusedError(Refusal.OUTSIDE, f"A query ({type(query).__name__}) asked for {excess}.")
        if isinstance(query, StartBoosting):
            self._starts[query.model], self._rounds[query.model] = query, _round_keys(query.ensemble.rounds)
        elif isinstance(query, AddTrees):
            self._rounds[query.model] += _round_keys([query.trees])
        elif isinstance(query, CountStays):
            self._caps[query.split] = tuple(query.caps.tolist())

    def _checks(self, query: Query) -> Checks:
        study, task = self._study, self._study.task
        if split := getattr(query, "split", None):
            yield split in self._splits(), "a split that the study does not have"
        yield getattr(query, "outcome", 0) < len(study.layout.outcomes), "an outcome that the study does not have"
        if isinstance(query, CountClasses):
            yield query.classes == len(study.layout.class_names), "other classes than the study's"
        if isinstance(query, CountStays):
            yield len(query.caps) == len(study.layout.class_names), "other classes than the study's"
        if isinstance(query, CountAgreement):
            yield bool(task and task.second_label), "a second label, which the study does not have"
        if isinstance(query, GainHistogram | AlarmSums):
            yield bool(task and task.has_utility), "alarms, which the study does not have"
        if isinstance(query, FeatureCells | FeatureLevels):
            yield query.split in ("train", "development"), "the features of patients who are not trained on"
        if isinstance(query, RiskHistogram | CurveSums | AurocSpread):
            yield query.split == "test", "test figures of patients outside the test"
        if isinstance(query, SplitSums):
            yield query.rows >= len(self._site.cohort(query.split).rows), "a scale for fewer rows than this site has"
        if isinstance(query, ModelQuery):
            yield query.model in study.models, "a model that the study does not have"
            options = study.models[query.model]
            if not isinstance(query, StartBoosting | AddTrees | GrowLevel | UseTrees):
                yield query.model in self._site.models, "a model that this site was not given"
            elif isinstance(options, BoostedTrees):
                yield from self._trees(query, options)
            else:
                approved = isinstance(query, UseTrees) and query.ensemble.digest() == options.sha256
                yield approved, "another model than the existing one that was approved"

    def _splits(self) -> list[Split]:
        trains, shares = self._study.trains, self._study.validation
        splits: list[Split] = ["development", "train"] if trains else []
        splits += ["validation"] if trains and shares.validation_fraction else []
        splits += ["test"] if shares.test_fraction else []
        return splits

    def _trees(self, query: StartBoosting | AddTrees | GrowLevel | UseTrees, options: BoostedTrees) -> Checks:
        layout, most = self._study.layout, options.trees or np.inf
        if isinstance(query, StartBoosting):
            edges = query.ensemble.edges
            shape = len(edges), len(query.ensemble.base_margins)
            yield shape == (len(layout.features), len(layout.outcomes)), "other features or classes than the study's"
            numbers = [
                len(e) for e, feature in zip(edges, layout.features.values(), strict=True) if not feature.categories
            ]
            yield max(numbers, default=0) < (options.bins or np.inf), "more bins than the study has"
            yield len(query.ensemble.rounds) <= most, "more trees than the study has"
            yield options.row_sample in (None, query.row_sample), "another sample of rows than the study's"
            yield options.small_gradient in (None, query.small_gradient), "another sample of rows than the study's"
            return
        yield query.model in self._starts, "a model whose training has not begun"
        start, rounds = self._starts[query.model], self._rounds[query.model]
        if isinstance(query, UseTrees):
            used = _round_keys(query.ensemble.rounds)
            same_bins = _binning(query.ensemble) == _binning(start.ensemble)
            yield same_bins and used == rounds[: len(used)], "the use of other trees than were trained"
            return
        yield len(rounds) < most, "more trees than the study has"
        if isinstance(query, GrowLevel):
            yield _depth(query) <= (options.depth or np.inf), "deeper trees than the study has"
            yield from self._noise(query.units, start.split)

    def _noise(self, units: Units, split: Split) -> Checks:
        outcomes = len(self._study.layout.outcomes)
        yield units == Units.of(units.rows, units.patient_rows, outcomes), "units that do not follow from the counts"
        yield units.rows >= len(self._site.cohort(split).rows), "a scale for fewer rows than this site has"
        if self._study.privacy == "guarded":
            caps = self._caps.get(split, ())
            key = "least noise", split, caps, units.rows
            least = self._site.cached(key, lambda: _least_patient_rows(self._site.cohort(split), caps, units.rows))
            yield units.patient_rows >= least - 0.01, "less noise than the size of one patient"


def _least_patient_rows(cohort: Cohort, caps: tuple[int, ...], pooled_rows: int) -> float:
    """The pooled size of a patient is least if other sites' rows are all of one class, and each a patient."""
    least, elsewhere = 1.0, pooled_rows - len(cohort.rows)
    for code, cap in enumerate(caps):
        rows = cohort.rows_by_patient(code)
        capped, other_classes = rows.clip(max=cap), len(cohort.rows) - rows.sum()
        size = (capped @ capped + elsewhere) / max(capped.sum() + elsewhere, 1)
        least = max(least, size * other_classes / pooled_rows)
    return least


def _round_keys(rounds: Iterable[Iterable[Tree]]) -> list[bytes]:
    return [b"".join(tree.splits.tobytes() + tree.values.tobytes() for tree in trees) for trees in rounds]


def _binning(ensemble: Ensemble) -> str:
    return ensemble.model_dump_json(include=set(Binning.model_fields))


def _depth(query: GrowLevel) -> int:
    """Follow the last split up to the root. Node `n` was made by split `(n - 1) // 2`, and trees grow by levels."""
    depth, split = 0, len(query.splits) - 1
    while split >= 0:
        depth, split = depth + 1, min((int(query.splits[split, NODE]) - 1) // 2, split - 1)
    return depth
