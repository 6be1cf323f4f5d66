"""Who comes to the hospital, and what for."""

from dataclasses import dataclass

import numpy as np

from fedward_simulations.synthetic.chance import Array, Random, around, choose, happens, log, spread_out
from fedward_simulations.synthetic.dials import Dials

# The log odds of each long-term condition, in a patient of middling frailty.
_CONDITIONS = {
    "diabetes": -1.5,
    "cancer": -2.0,
    "heart_failure": -2.1,
    "chronic_lung_disease": -2.0,
    "chronic_kidney_disease": -2.4,
    "immunodeficiency": -3.0,
}
# Where a patient lives, how common that is, and what it adds to the log odds of carrying resistant bacteria.
HOMES = {"own home": (0.65, -0.7), "crowded household": (0.25, 1.4), "care home": (0.1, 2.0)}


@dataclass(frozen=True)
class Admissions:
    """An entry a hospital stay, each patient's in order. `number` counts a patient's earlier stays.

    `age` is at the first stay. `frailty` is about standard normal, and a `carrier` harbours resistant bacteria.
    `home` indexes `HOMES`. `surgery` is in hours from admission, and NaN without an operation. `intensive` patients
    need intensive care from their operation or their arrival, infected or not.
    """

    patient: Array
    number: Array
    age: Array
    female: Array
    frailty: Array
    home: Array
    carrier: Array
    conditions: dict[str, Array]
    urgent: Array
    surgery: Array
    intensive: Array
    central_line: Array
    urinary_catheter: Array

    def __len__(self) -> int:
        return len(self.patient)


def admit(random: Random, dials: Dials) -> Admissions:
    people = dials.patients
    child = random.random(people) < dials.children
    age = np.where(child, random.uniform(0.3, 4, people) ** 2, random.normal(dials.mean_age, 16, people).clip(19, 97))
    frailty = 0.85 * random.standard_normal(people) + (np.maximum(age, 30) - 62) / 32
    conditions = {name: happens(random, odds + 0.8 * frailty - 2 * child) for name, odds in _CONDITIONS.items()}
    shares, carriage = np.array(list(HOMES.values())).T
    home = choose(random, log(shares) + np.outer(frailty - 9 * child, (0, 0, 1)))
    carrier = happens(random, -1.8 + carriage[home] + 0.5 * frailty + log(dials.resistance))
    patient, number = spread_out(1 + random.poisson(0.4 * np.exp(0.5 * frailty)))
    stays = len(patient)
    urgent = happens(random, 0.8 + 0.3 * frailty[patient])
    operated = random.random(stays) < np.where(urgent, 0.12, 0.6)
    intensive = happens(random, -2.3 + 0.4 * frailty[patient] + 0.7 * operated + log(dials.acuity))
    return Admissions(
        patient=patient,
        number=number,
        age=age[patient],
        female=(random.random(people) < 0.48)[patient],
        frailty=frailty[patient],
        home=home[patient],
        carrier=carrier[patient],
        conditions={name: present[patient] for name, present in conditions.items()},
        urgent=urgent,
        surgery=np.where(operated, 6 + around(random, 6, 0.6, stays), np.nan),
        intensive=intensive,
        central_line=happens(random, -2.8 + 3 * intensive + 1.8 * conditions["cancer"][patient]),
        urinary_catheter=happens(random, -2 + 2.5 * intensive + 1.2 * operated + 0.4 * frailty[patient]),
    )
