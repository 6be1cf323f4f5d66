"""The learner of each kind that grows trees."""

from fedward_server.jobs import Learner, Learners
from fedward_server.trees.boosting import boost
from fedward_server.trees.defaults import settle_boosting, settle_forest
from fedward_server.trees.forest import grow_forest
from fedward_shared.trees.options import BoostedTrees, DecisionTree, RandomForest

LEARNERS: Learners = {
    BoostedTrees: Learner(settle_boosting, boost),
    RandomForest: Learner(settle_forest, grow_forest),
    DecisionTree: Learner(settle_forest, grow_forest),
}
