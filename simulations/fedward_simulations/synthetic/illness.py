"""The hidden illness of each stay: an infection, something that looks like one, or neither."""

from dataclasses import dataclass

import numpy as np

from fedward_simulations.synthetic.admissions import Admissions
from fedward_simulations.synthetic.chance import Array, Random, around, choose, happens, log
from fedward_simulations.synthetic.dials import Dials

FOCI = ("lungs", "urogenital", "gastrointestinal", "skin", "bile", "vessels")
_FOCUS_SHARES = np.array([0.34, 0.26, 0.14, 0.14, 0.08, 0.02])
_BACTERAEMIA_LOG_ODDS = np.array([-0.9, 0.3, -0.2, -0.5, 0.6, 1.8])


@dataclass(frozen=True)
class Illness:
    """An entry a stay. It is `noticed` so many hours after admission, having built for `prodrome` hours.

    `inflammation` and organ `failure` are the peaks: 0 without an illness, and about 1 in a plain case. `treated`
    patients get cultures and antibiotics, rightly or not. `focus` and the staff's `suspected` one index `FOCI`.
    """

    infected: Array
    septic: Array
    bacteraemic: Array
    treated: Array
    hospital_onset: Array
    focus: Array
    suspected: Array
    noticed: Array
    prodrome: Array
    inflammation: Array
    failure: Array


def fall_ill(random: Random, dials: Dials, stays: Admissions) -> Illness:
    size, frailty, operated = len(stays), stays.frailty, ~np.isnan(stays.surgery)
    weakened = stays.conditions["immunodeficiency"] | stays.conditions["cancer"]
    risk = 0.35 * frailty + 0.5 * weakened + log(dials.prevalence)
    on_arrival = stays.urgent & ~operated & happens(random, risk - 1.3)
    infected = on_arrival | happens(random, risk - 1.9 + 0.5 * stays.central_line + 0.4 * stays.urinary_catheter)
    # Pancreatitis, bleeding, an embolism: these inflame and harm organs too.
    mimic = ~infected & happens(random, -1.1 + 0.2 * frailty + 0.5 * stays.intensive)
    hospital_onset = np.where(infected, ~on_arrival, ~stays.urgent | operated | (random.random(size) < 0.5))
    later = np.nan_to_num(stays.surgery) + 20 + around(random, 36, 0.6, size)

    leanings = np.column_stack(
        [
            0.8 * stays.conditions["chronic_lung_disease"],
            0.5 * stays.female + 0.7 * stays.urinary_catheter,
            0.6 * operated,
            0.7 * stays.conditions["diabetes"] + 0.5 * operated,
            0.015 * (stays.age - 62),
            2.6 * stays.central_line,
        ]
    )
    focus = choose(random, log(_FOCUS_SHARES) + leanings)
    virulence = random.standard_normal(size)
    septic = infected & happens(random, -0.7 + virulence + 0.4 * frailty + 0.5 * stays.intensive + log(dials.acuity))
    in_blood = -2.2 + 0.8 * virulence + 1.1 * septic + 0.8 * weakened + _BACTERAEMIA_LOG_ODDS[focus]
    bacteraemic = infected & happens(random, in_blood)
    failing = septic | (mimic & (random.random(size) < 0.2))
    peak = around(random, np.where(infected, np.exp(0.15 * virulence + 0.3 * bacteraemic), 0.65), 0.3, size)
    return Illness(
        infected=infected,
        septic=septic,
        bacteraemic=bacteraemic,
        treated=infected | (mimic & (random.random(size) < np.where(failing, 0.15, 0.45))),
        hospital_onset=hospital_onset,
        focus=focus,
        suspected=np.where(random.random(size) < 0.85, focus, choose(random, log(_FOCUS_SHARES) + leanings)),
        noticed=np.where(hospital_onset, later, 0.7 + around(random, 1.5, 0.6, size)),
        prodrome=around(random, 14, 0.6, size),
        inflammation=(infected | mimic) * peak,
        failure=failing * (0.9 + around(random, 0.5 * np.exp(0.25 * virulence), 0.6, size)).clip(max=3),
    )
