"""Recalibration inside the budget. Clipping weighs the rarer class down, so every private model needs it."""

import numpy as np

from fedward_server.differential.figures import Counted, count_risks
from fedward_server.differential.purse import Purse
from fedward_server.differential.stays import Stays
from fedward_server.steps import Step, ask, together
from fedward_shared.differential.queries import PrivateLeaves
from fedward_shared.models.calibration import Platt, logistic
from fedward_shared.models.combined import Calibrated
from fedward_shared.models.fitted import Fitted, UseModel
from fedward_shared.study import Study


def calibrate(key: str, fitted: Fitted, study: Study, stays: Stays, purse: Purse) -> Step[Fitted]:
    """Bands of risk give a line. Their noise adds up in its intercept, which one Newton step on all rows corrects."""
    yield from ask(UseModel(model=key, fitted=fitted))
    intercepts, slopes = zip(*map(_line, (yield from count_risks(key, study, stays, purse.part(0.6)))), strict=True)
    yield from ask(
        UseModel(model=key, fitted=Calibrated(inner=fitted, platt=Platt(slopes=slopes, intercepts=intercepts)))
    )
    clip, each = 1.5 * stays.event_rows, purse.part(0.4 / len(slopes))
    sums = yield from together(
        each.spend(PrivateLeaves, model=key, outcome=k, levels=[], clip=clip) for k in range(len(slopes))
    )
    steps = [np.clip(-gradient / max(hessian, noise), -1, 1) for (gradient, hessian), noise in sums]
    # Classes share one total, so what each gains the others lose.
    moved = np.add(intercepts, np.divide(steps, 1 if len(steps) == 1 else len(steps) / (len(steps) - 1)))
    return Calibrated(inner=fitted, platt=Platt(slopes=slopes, intercepts=moved.tolist()))


def _line(counted: Counted) -> tuple[float, float]:
    """A logistic regression on the bands, drawn towards no change as far as the noise leaves it open."""
    inputs = np.stack([np.ones(len(counted.middles)), counted.middles - (centre := counted.middles.mean())])
    counts, start = np.maximum(counted.counts, 0), np.array([centre, 1])
    line, pull = start.copy(), np.array([1e-3, 1]) * max(counted.noise[1], 1)
    for _ in range(50):
        risks, rows = logistic(line @ inputs), counts.sum(axis=0)
        gradient = inputs @ (counts[1] - rows * risks) - pull * (line - start)
        step = np.linalg.solve(inputs * rows * risks * (1 - risks) @ inputs.T + np.diag(pull), gradient)
        line += step / max(1, np.abs(step).max())
    slope = max(float(line[1]), 0.05)
    return float(line[0] - slope * centre), slope
