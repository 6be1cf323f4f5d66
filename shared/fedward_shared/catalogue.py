"""Every query there is. A site answers nothing else."""

from typing import Annotated

from pydantic import Field, TypeAdapter

from fedward_shared.cells import FeatureCells
from fedward_shared.census import CountClasses, CountPatients
from fedward_shared.query import Query
from fedward_shared.scores import AurocSpread, LogLoss, RankSums, RiskCells, RiskHistogram, RiskSums
from fedward_shared.trees.queries import AddTrees, GrowLevel, StartBoosting, UseTrees

AnyQuery = (
    CountPatients
    | CountClasses
    | FeatureCells
    | StartBoosting
    | GrowLevel
    | AddTrees
    | UseTrees
    | LogLoss
    | RiskSums
    | RiskCells
    | RiskHistogram
    | RankSums
    | AurocSpread
)

QUERIES: TypeAdapter[list[Query]] = TypeAdapter(list[Annotated[AnyQuery, Field(discriminator="type")]])
