"""Site steps that sum up what a model's risks depend on."""

from typing import cast

import numpy as np

from fedward_client.counts import one_row_each
from fedward_client.evaluation import fixed_sum
from fedward_client.evidence.tallies import levels_of
from fedward_client.explanation import explain
from fedward_client.hashing import salted
from fedward_client.site import Checks, Held, Site, Steps
from fedward_shared.arrays import Doubles, Ints
from fedward_shared.evidence.importance import CUTS, SCALE, ContributionSums, ShuffledRanks, bin_counts


def sum_contributions(site: Site, query: ContributionSums) -> Ints:
    cohort, layout, fitted = site.cohort(query.split), site.study.layout, cast(Held, site.models[query.model]).fitted
    rows = one_row_each(cohort, query.share)
    values = explain(fitted, site.study, query.typical, cohort.matrix, rows).values.clip(-query.largest, query.largest)
    sizes = np.zeros(len(layout.features) + 1, np.int64)
    sizes[: values.shape[1]] = np.rint(np.abs(values).mean(axis=0) * SCALE).sum(axis=1)
    counts, sums = [], []
    for j, (feature, bins) in enumerate(zip(layout.features.values(), bin_counts(layout), strict=True)):
        levels = levels_of(cohort.matrix[j].take(rows), feature, query.cuts[j * CUTS : (j + 1) * CUTS])
        counts.append(np.bincount(levels, minlength=bins) * SCALE)
        sums.append(np.bincount(levels, np.rint(values[query.outcome, j] * SCALE), bins))
    return np.concatenate([[len(rows) * SCALE], sizes, *counts, *sums]).astype(np.int64)


def sum_shuffled_ranks(site: Site, query: ShuffledRanks) -> Ints:
    cohort, fitted = site.cohort(query.split), cast(Held, site.models[query.model]).fitted
    classes = [one_row_each(cohort.take(cohort.labels == code), share) for code, share in enumerate(query.shares)]
    rows, counts = np.concatenate(classes), np.array([len(members) for members in classes])
    if not len(rows):
        return np.zeros(query.size, np.int64)
    positive = np.array(site.study.layout.outcomes)[:, None] == np.arange(len(classes)).repeat(counts)
    cases, keys, sums = cohort.matrix.take(rows, axis=1), site.cases.keys[rows], []

    def places() -> Doubles:
        risks = fitted.risks(cases, np.arange(len(rows), dtype=np.uint32))
        return np.array([ranking.at(own) for ranking, own in zip(query.rankings, risks, strict=True)])

    before = places()
    for j in query.features.tolist():
        cases[j] = cohort.matrix[j].take(cohort.rows[salted(keys, j) % np.uint64(len(cohort.rows))])
        for moves, side in zip(places() - before, positive, strict=True):
            sums += [fixed_sum(moves[~side], SCALE), fixed_sum(moves[side], SCALE)]
        cases[j] = cohort.matrix[j].take(rows)
    return np.array([*counts * SCALE, *sums], np.int64)


def _check_model(site: Site, query: ContributionSums | ShuffledRanks) -> Checks:
    yield site.study.report == "full", "importance, which a brief report does not have"
    yield isinstance(site.models[query.model], Held), "the workings of a model that stays at this site"


STEPS: Steps = {ContributionSums: sum_contributions, ShuffledRanks: sum_shuffled_ranks}
CHECKS: Steps = dict.fromkeys(STEPS, _check_model)
