"""Every query there is. A site answers nothing else."""

from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from fedward_shared.alarms import AlarmSums, GainHistogram
from fedward_shared.cells import FeatureCells, FeatureLevels, TellMedians
from fedward_shared.census import CountAgreement, CountClasses, CountLabelSources, CountPatients, CountStays
from fedward_shared.scores import AurocSpread, CurveSums, LogLoss, RiskCells, RiskHistogram, RiskSums
from fedward_shared.trees.queries import AddTrees, GrowLevel, StartBoosting, UseTrees

AnyQuery = (
    CountPatients
    | CountClasses
    | CountStays
    | CountLabelSources
    | CountAgreement
    | FeatureCells
    | FeatureLevels
    | TellMedians
    | StartBoosting
    | GrowLevel
    | AddTrees
    | UseTrees
    | LogLoss
    | RiskSums
    | RiskCells
    | RiskHistogram
    | CurveSums
    | AurocSpread
    | GainHistogram
    | AlarmSums
)

QUERIES: TypeAdapter[list[Any]] = TypeAdapter(list[Annotated[AnyQuery, Field(discriminator="type")]])
