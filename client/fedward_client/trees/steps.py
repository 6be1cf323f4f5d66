"""The site steps of the kinds that grow trees."""

from fedward_client.site import Steps
from fedward_client.trees import boosting, scope
from fedward_shared.fitted import UseModel
from fedward_shared.trees.queries import AddTrees, GrowLevel, StartBoosting

STEPS: Steps = {StartBoosting: boosting.start_boosting, GrowLevel: boosting.grow_level, AddTrees: boosting.add_trees}
CHECKS: Steps = {
    StartBoosting: scope.check_start,
    GrowLevel: scope.check_round,
    AddTrees: scope.check_round,
    UseModel: scope.check_use,
}
