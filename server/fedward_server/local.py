"""Has each site fit a model of its own."""

from fedward_server.jobs import Learners

LEARNERS: Learners = {}
