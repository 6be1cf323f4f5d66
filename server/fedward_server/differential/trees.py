"""Boosted trees with random splits and noised Newton leaves (Maddock et al., CCS 2022).

Splits cost no budget, and choosing them better is not worth what it would cost.
"""

from collections.abc import Callable

import numpy as np

from fedward_server.differential.purse import Purse
from fedward_server.differential.ranges import Range
from fedward_server.differential.stays import Stays
from fedward_server.steps import Step, ask, together
from fedward_server.trees.boosting import base_margins
from fedward_shared.arrays import Doubles, Ints
from fedward_shared.differential.queries import PrivateLeaves
from fedward_shared.study import Study
from fedward_shared.table import MAX_BINS, Feature
from fedward_shared.trees.fitted import Boosted
from fedward_shared.trees.options import BoostedTrees
from fedward_shared.trees.queries import AddTrees, StartBoosting
from fedward_shared.trees.tree import Ensemble, Tree
from fedward_shared.trees.xgboost_format import NodeStatistics, category_edges

T = json.loads(os.environ.get("T", "{}"))


def boost(
    key: str,
    options: BoostedTrees,
    study: Study,
    stays: Stays,
    ranges: list[Range],
    purse: Purse,
    progress: Callable[[int, int], None],
) -> Step[Boosted]:
    features, outcomes = list(study.layout.features.values()), study.layout.outcomes
    trees, depth, rate = (
        options.trees or T.get("trees", 400),
        options.depth or T.get("depth", 4),
        options.learning_rate or T.get("rate", 0.1),
    )
    edges = [category_edges(f) if f.categories else found.edges for f, found in zip(features, ranges, strict=True)]
    choices = [_choices(feature, found) for feature, found in zip(features, ranges, strict=True)]
    ensemble = Ensemble(edges=tuple(edges), base_margins=base_margins(stays.shares[list(outcomes)].tolist()).tolist())
    rare = np.arange(len(stays.shares)) != np.argmax(stays.shares)
    clip, each = T.get("clip", 0.3) * stays.longest(rare, 0.5), purse.part(1 / (trees * len(outcomes)))
    random, told, tried = np.random.default_rng(study.seed), np.zeros(len(features)), np.ones(len(features))
    usable = np.array([len(splits) > 0 for splits in choices])

    def grow(outcome: int) -> Step[tuple[Tree, NodeStatistics]]:
        worth = np.maximum(told / tried, 0) * usable
        chances = T.get("lean", 0.5) * worth / max(worth.sum(), 1e-30) + usable / usable.sum() * (
            1 - T.get("lean", 0.5)
        )
        used = random.choice(len(features), depth, p=chances / chances.sum())
        levels = np.array([(j, *random.choice(choices[j])) for j in used])
        sums, noise = (
            yield from each.spend(PrivateLeaves, model=key, outcome=outcome, levels=levels, clip=clip)
        ).times(clip)
        gradients, hessians = sums.reshape(2, -1)
        hessians, l2 = np.maximum(hessians, 0), (options.l2 or 0) + T.get("l2", 4) * noise
        np.add.at(told, used, _gains(gradients, hessians, l2, noise))
        np.add.at(tried, used, 1)
        return _tree(levels, -rate * gradients / (hessians + l2), hessians + noise)

    yield from ask(StartBoosting(model=key, ensemble=ensemble, split=purse.split, row_sample=1, small_gradient=0))
    rounds, statistics = [], list[NodeStatistics]()
    for done in range(trees):
        grown, figures = zip(*(yield from together(map(grow, range(len(outcomes))))), strict=True)
        yield from ask(AddTrees(model=key, trees=grown))
        rounds.append(grown)
        statistics += figures
        progress(done + 1, trees)
    return Boosted(ensemble=ensemble.model_copy(update={"rounds": tuple(rounds)}), statistics=tuple(statistics))


def _choices(feature: Feature, found: Range) -> list[tuple[int, int, int]]:
    """Return the splits that part a feature's patients: the low bin, the high bin, and the side for missing values."""
    if feature.categories:
        return [(code + 1, code + 1, 0) for code in np.flatnonzero(found.counts).tolist()]
    cuts = [(low + 2, MAX_BINS, side) for low in range(len(found.edges)) for side in (0, 1)]
    return cuts + [(1, MAX_BINS, 0)] * (2 if found.missing else 0)


def _gains(gradients: Doubles, hessians: Doubles, l2: float, noise: float) -> list[float]:
    """Return what each level's split would gain alone, less what noise would."""
    depth, gains = len(gradients).bit_length() - 1, []
    for level in range(depth):
        g, h = (sums.reshape(2**level, 2, -1).sum(axis=(0, 2)) for sums in (gradients, hessians))
        variance = noise**2 * len(gradients) / 2
        gains.append(np.sum((g**2 - variance) / (h + l2)) - (g.sum() ** 2 - 2 * variance) / (h.sum() + l2))
    return gains


def _tree(levels: Ints, leaves: Doubles, hessians: Doubles) -> tuple[Tree, NodeStatistics]:
    nodes = np.arange(len(leaves) - 1)
    splits = np.column_stack([nodes, levels[np.log2(nodes + 1).astype(int)]])
    covers = np.concatenate([hessians.reshape(2**level, -1).sum(axis=1) for level in range(len(levels) + 1)])
    values = np.concatenate([np.zeros(len(nodes)), leaves])
    return Tree(splits=splits, values=values), NodeStatistics(hessians=covers, gains=np.zeros(len(covers)))
