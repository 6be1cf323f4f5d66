"""The feature schema: the part of a study that turns records into the same columns at every site."""

from fedward_shared.features.columns import LABELS, SCORES
from fedward_shared.features.schema import FeatureSchema

__all__ = ["LABELS", "SCORES", "FeatureSchema"]
