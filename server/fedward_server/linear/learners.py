"""The learner of each kind."""

from fedward_server.jobs import Learners

LEARNERS: Learners = {}
