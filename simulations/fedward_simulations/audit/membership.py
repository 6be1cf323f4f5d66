"""Telling from the released model whether a patient was trained on, by its loss on them (Yeom et al., CSF 2018)."""

import numpy as np

from fedward_shared.arrays import Doubles
from fedward_shared.models.fitted import Fitted
from fedward_simulations.audit.guessing import Sides, likelihoods
from fedward_simulations.audit.truth import View


def from_losses(view: View, fitted: Fitted) -> list[Sides]:
    """Patients are compared within a class. The members' mean is the attack's AUROC, and the others' is a half.

    Their variances add up to DeLong's.
    """
    stays = []
    for group in view.group("train"), view.group("test"):
        first, stay = group.stays()
        fits = np.bincount(stay, likelihoods(fitted, view.matrix, group.labels, group.rows)) / np.bincount(stay)
        stays.append([fits[group.labels[first] == code] for code in range(len(view.study.layout.class_names))])
    classes = []
    for members, others in zip(*stays, strict=True):
        if len(members) and len(others):
            beaten = _share_below(others, members)
            classes.append(Sides(_share_below(members, others), beaten - beaten.mean() + 0.5))
    return classes


def _share_below(values: Doubles, among: Doubles) -> Doubles:
    rising = np.sort(among)
    return (np.searchsorted(rising, values, "left") + np.searchsorted(rising, values, "right")) / (2 * len(among))
