"""Queries about what a model's risks depend on. All are noised, since a feature may matter to only one patient."""

from typing import Annotated, Literal

from pydantic import Field

from fedward_shared.arrays import WireFloats, WireInts
from fedward_shared.options import Share
from fedward_shared.query import Count, ModelQuery, Part, Split
from fedward_shared.scores import Curve
from fedward_shared.table import Table

SCALE = 2**24
CUTS = 3


def bin_counts(layout: Table) -> list[int]:
    """A feature has a bin for the cases that lack it, and then one for each category or band."""
    return [1 + (feature.levels if feature.categories else CUTS + 1) for feature in layout.features.values()]


class ContributionSums(ModelQuery):
    """From one case of each patient in the `share`, whose contributions are cut at `largest` log odds.

    The patients; for each feature and the anomaly score, the summed sizes, as a mean over outcomes; for each of the
    `bins`, its patients; and for each, its summed contribution to `outcome`. `cuts` has shape (features, CUTS).
    """

    type: Literal["contribution-sums"] = "contribution-sums"
    split: Split
    outcome: Count
    share: Share
    largest: Annotated[float, Field(gt=0, le=64)]
    typical: WireFloats
    cuts: WireFloats
    bins: Count

    def parts(self) -> tuple[Part, ...]:
        noise = SCALE * self.largest
        return Part(1, SCALE), Part(len(self.typical) + 1, noise), Part(self.bins, SCALE), Part(self.bins, noise)


class ShuffledRanks(ModelQuery):
    """How the cases' places on `rankings` move when one feature after another is taken from other cases at the site.

    Each patient in a class's share gives one case to it. First the cases of each class, and then the summed moves,
    of shape (features, outcomes, negative or positive).
    """

    type: Literal["shuffled-ranks"] = "shuffled-ranks"
    split: Split
    shares: tuple[Share, ...]
    features: WireInts
    rankings: tuple[Curve, ...]

    def parts(self) -> tuple[Part, ...]:
        return (Part(len(self.shares) + 2 * len(self.features) * len(self.rankings), SCALE),)
