"""The learner of every kind of network."""

from fedward_server.jobs import Learner, Learners
from fedward_server.neural.defaults import settle_network
from fedward_server.neural.training import fit_network
from fedward_shared.neural.options import NetworkOptions

LEARNERS: Learners = {NetworkOptions: Learner(settle_network, fit_network)}
