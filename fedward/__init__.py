"""Hospitals train infection models together, and no record leaves its hospital."""

from fedward import coordinator, site
from fedward.api import Run, demo, draft, predict, simulate
from fedward.synthetic import synth
from fedward_shared.errors import FedwardError

__all__ = ["FedwardError", "Run", "coordinator", "demo", "draft", "predict", "simulate", "site", "synth"]
