"""The learner of each kind that grows trees."""

from fedward_server.jobs import Learner, Learners
from fedward_server.trees.boosting import boost
from fedward_server.trees.defaults import settle_boosting
from fedward_shared.trees.options import BoostedTrees

LEARNERS: Learners = {BoostedTrees: Learner(settle_boosting, boost)}
