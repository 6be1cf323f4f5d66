"""The base of every question that a coordinator can put to the sites."""

import math
from typing import Annotated, ClassVar, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

MAX_SITES = 1024

# "development" is train and validation together, used when no choice needs validation patients.
Split = Literal["test", "validation", "train", "development"]

# The most that one patient is taken to add to a cell, in rows. It sets the noise under `guarded`.
PatientRows = Annotated[float, Field(ge=1, le=1e6)]
Count = Annotated[int, Field(ge=0)]


class Wire(BaseModel):
    """Anything that crosses between machines, checked on arrival."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Part(NamedTuple):
    """A run of numbers in an answer, and the standard deviation of the noise that their totals get under `guarded`.

    No noise declares the part whole-cohort: an exact sum over an entire split. Whatever is indexed by bin, node,
    category or subgroup must be noised by the size of one patient.
    """

    length: int
    noise: float = 0.0


class Query(Wire):
    """A site answers with integers, which the coordinator reads only as totals over all sites."""

    # Whether it changes what a site holds. Replaying such queries in order lets a site answer any other.
    lasting: ClassVar[bool] = False

    def parts(self) -> tuple[Part, ...]:
        """The layout of the answer. A query without parts only tells the sites something."""
        return ()

    @property
    def size(self) -> int:
        return sum(part.length for part in self.parts())

    @property
    def narrow(self) -> bool:
        """Whether the totals fit 32 bits, so that two travel in one word."""
        return False

    def limit(self, sites: int, site_rows: int) -> int:
        """One site's share of the range. If every site keeps to its share, no total overflows."""
        return (2**63 - 1) // sites


class ModelQuery(Query):
    """A query whose answer depends on a model that the sites were told about before."""

    model: str


def fixed_point_scale(largest_total: float) -> float:
    """Return the power of two that turns addends into integers, such that any one site may hold the whole total."""
    return 2.0 ** math.floor(math.log2(2**62 / MAX_SITES / max(largest_total, 1)))
