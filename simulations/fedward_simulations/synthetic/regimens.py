"""The first antibiotics, which physicians choose before any culture is back."""

import numpy as np

from fedward_simulations.synthetic.admissions import Admissions
from fedward_simulations.synthetic.chance import Array, Random, choose
from fedward_simulations.synthetic.dials import Dials
from fedward_simulations.synthetic.illness import Illness
from fedward_simulations.synthetic.pathogens import PANEL, Pathogens

# A regimen's appeal in each of FOCI; then what organ failure, onset in hospital, a history of resistant bacteria,
# kidney disease and childhood each add to it.
# fmt: off
_APPEAL = {
    "TZP":     (0.4, -0.2,  1.0, -0.4,  1.0, -0.2,    0.8,  1.9,  0.0,  0.0, -1.0),
    "CRO":     (0.4,  2.0, -1.0,  0.0,  0.6, -1.0,    0.0, -0.8, -1.0,  0.3,  1.0),
    "CRO+CLR": (2.0, -4.0, -4.0, -4.0, -4.0, -4.0,    0.2, -2.2, -1.0,  0.0,  0.0),
    "CRO+MTR": (-3.0, -4.0, 1.8, -2.0,  1.2, -4.0,    0.0, -0.8, -1.0,  0.0,  0.0),
    "MEM":     (-1.6, -1.2, -0.8, -1.8, -1.0, -0.8,   1.2,  0.8,  2.6,  0.0, -0.5),
    "MEM+VAN": (-2.6, -3.5, -2.6, -0.8, -3.0,  1.4,   1.4,  0.8,  1.6, -0.8, -0.5),
    "AMC":     (1.0,  0.0,  0.2,  2.4,  0.2, -1.0,   -0.9, -0.6, -1.0,  0.0,  0.3),
    "CIP":     (-2.0, 1.0, -0.6, -2.0, -0.6, -3.0,   -0.7,  0.0, -0.5, -0.3, -3.0),
    "AMP+GEN": (-2.0, -0.6, -0.8, -2.0, -1.0, -2.0,   0.0, -0.5, -0.5, -2.5,  3.0),
}
# fmt: on
REGIMENS = tuple(_APPEAL)


def choose_regimens(random: Random, dials: Dials, stays: Admissions, illness: Illness) -> Array:
    """An index into `REGIMENS` for each stay."""
    reasons = [
        np.eye(6)[illness.suspected],
        illness.failure,
        illness.hospital_onset,
        stays.carrier & (stays.number > 0),
        stays.conditions["chronic_kidney_disease"],
        stays.age < 18,
    ]
    habit = 1.2 * (np.array(REGIMENS) == dials.habit)
    return choose(random, 1.5 * np.column_stack(reasons) @ np.array(list(_APPEAL.values())).T + habit)


def covers(regimen: Array, pathogens: Pathogens) -> Array:
    """Whether each stay's regimen has a drug that its pathogen does not resist."""
    holds = np.array([[drug in name.split("+") for drug in PANEL] for name in REGIMENS])
    return np.asarray((holds[regimen] & ~pathogens.resists).any(axis=1))
