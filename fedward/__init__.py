"""Hospitals train infection models together, and no record leaves its hospital."""

from fedward.api import Run, demo, draft, predict, simulate
from fedward_shared.errors import FedwardError

__all__ = ["FedwardError", "Run", "demo", "draft", "predict", "simulate"]
