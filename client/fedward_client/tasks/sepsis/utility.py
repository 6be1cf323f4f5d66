"""The utility of the PhysioNet 2019 challenge (Reyna et al., Crit Care Med 2020;48:210)."""

import numpy as np

from fedward_shared.arrays import Doubles, Floats

FALSE_ALARM = -0.05


def alarm_gains(hours_after_onset: Doubles) -> Floats:
    """Return the utility of an alarm less that of none, for hours that are NaN where there is no onset.

    The challenge's normalised utility is the sum of the gains of all alarms over the sum of all positive gains.

    >>> alarm_gains(np.array([np.nan, -24, -9, -6, 3, 4])).astype(float).round(2).tolist()
    [-0.05, -0.05, 0.5, 1.0, 2.0, 0.0]
    """
    hours = hours_after_onset
    early = np.fmax((hours + 12) / 6, FALSE_ALARM)
    alarm, silence = (3 - hours) / 9, -2 * (hours + 6) / 9
    return np.select([hours > 3, hours > -6], [0, alarm - silence], early).astype(np.float32)
