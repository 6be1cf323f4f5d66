"""The AUROC straight from risks, for the many times that no interval is needed."""

from statistics import fmean

import numpy as np

from fedward_shared.arrays import Bins, Floats

_FEWEST = 3


def auroc(labels: Bins, risks: Floats) -> float | None:
    """`risks` is (outcomes, rows). Return the mean over the outcomes that have a few rows on each side, if any has."""
    found = []
    for code, own in enumerate(risks, len(risks) == 1):
        positives, negatives = own[labels == code], np.sort(own[labels != code])
        if min(len(positives), len(negatives)) >= _FEWEST:
            below = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
            found.append(below.mean() / 2 / len(negatives))
    return fmean(found) if found else None
