"""What causes each infection, and which drugs it resists."""

from dataclasses import dataclass

import numpy as np

from fedward_shared.vocabulary.organisms import ORGANISMS, expected_resistance
from fedward_simulations.synthetic.admissions import Admissions
from fedward_simulations.synthetic.chance import Array, Random, choose, happens, log
from fedward_simulations.synthetic.dials import Dials
from fedward_simulations.synthetic.illness import Illness

PANEL = ("AMP", "AMC", "CRO", "TZP", "MEM", "GEN", "CIP", "VAN")

# The weight in each of FOCI, and how much a hospital favours it.
_HABITATS = {
    "Escherichia coli": ((6, 55, 45, 5, 45, 4), 0.8),
    "Klebsiella pneumoniae": ((12, 14, 14, 3, 22, 8), 1.6),
    "Enterobacter cloacae": ((3, 3, 6, 2, 8, 5), 2.5),
    "Proteus mirabilis": ((1, 9, 3, 3, 2, 1), 1),
    "Pseudomonas aeruginosa": ((7, 4, 4, 5, 3, 7), 3),
    "Acinetobacter baumannii": ((2, 1, 1, 2, 0, 3), 4),
    "Haemophilus influenzae": ((14, 0, 0, 0, 0, 0), 0.3),
    "Staphylococcus aureus": ((14, 2, 2, 50, 0, 50), 1.3),
    "Streptococcus pneumoniae": ((40, 0, 0, 0, 0, 0), 0.15),
    "Streptococcus pyogenes": ((1, 0, 0, 27, 0, 0), 0.2),
    "Enterococcus faecalis": ((0, 10, 12, 3, 12, 8), 1.4),
    "Enterococcus faecium": ((0, 2, 7, 0, 8, 5), 2.5),
    "Candida albicans": ((0, 0.5, 1, 0, 0, 5), 2.5),
}
PATHOGENS = tuple(_HABITATS)

# The percentage that resist each drug of PANEL: of ordinary strains, then of resistant ones (ESBL, MRSA, VRE).
_ENTERIC = ((35, 12, 2, 3, 0, 3, 10, 100), (100, 70, 92, 35, 6, 70, 70, 100))
_NON_FERMENTING = ((100, 100, 100, 10, 8, 8, 12, 100), (100, 100, 100, 65, 60, 55, 70, 100))
_STREPTOCOCCAL = ((0, 0, 0, 0, 0, 100, 60, 0),) * 2
_RESISTANCE = dict.fromkeys(PATHOGENS, _ENTERIC) | {
    "Enterobacter cloacae": ((100, 100, 20, 15, 0, 4, 6, 100), _ENTERIC[1]),
    "Pseudomonas aeruginosa": _NON_FERMENTING,
    "Acinetobacter baumannii": _NON_FERMENTING,
    "Haemophilus influenzae": ((15, 4, 0, 0, 0, 10, 1, 100), (70, 25, 2, 2, 0, 10, 5, 100)),
    "Staphylococcus aureus": ((80, 0, 0, 0, 0, 3, 10, 0), (100, 100, 100, 100, 100, 55, 80, 0)),
    "Streptococcus pneumoniae": (_STREPTOCOCCAL[0], (25, 25, 8, 8, 3, 100, 60, 0)),
    "Streptococcus pyogenes": _STREPTOCOCCAL,
    "Enterococcus faecalis": ((0, 0, 100, 0, 30, 100, 30, 0), (3, 3, 100, 3, 50, 100, 70, 8)),
    "Enterococcus faecium": ((85, 85, 100, 85, 100, 100, 85, 2), (100, 100, 100, 100, 100, 100, 95, 60)),
}


@dataclass(frozen=True)
class Pathogens:
    """An entry a stay, unused unless it is infected. `organism` indexes `PATHOGENS`; `resists` is by `PANEL`."""

    organism: Array
    resists: Array


def infect(random: Random, dials: Dials, stays: Admissions, illness: Illness) -> Pathogens:
    weights, in_hospital = (np.array(column) for column in zip(*_HABITATS.values(), strict=True))
    # Hospital flora take over within days, and linger after a stay.
    exposure = np.maximum(np.minimum(illness.noticed / 70, 1.3), 0.4 * (stays.number > 0))
    # Children who fall ill at home mostly have the organisms that hospitals favour least.
    leaning = 2 * exposure - 0.9 - 0.8 * (stays.age < 18) + 0.5 * stays.carrier
    # Lines and wounds let in the skin's flora, catheters and age the gut's, and each patient has some of their own.
    skin = 1.0 * stays.central_line - 0.7 * stays.urinary_catheter - 0.02 * (stays.age - 60)
    positive = np.array([ORGANISMS[name].gram == "positive" for name in PATHOGENS])
    own = random.normal(0, 0.8, (len(stays), len(PATHOGENS)))[stays.patient]
    odds = 1.3 * log(weights.T[illness.focus]) + np.outer(leaning, log(in_hospital)) + np.outer(skin, positive) + own
    organism = choose(random, odds)
    courses = np.cumsum(illness.treated) - illness.treated
    earlier = np.minimum(courses - courses[np.arange(len(stays)) - stays.number], 2)  # Courses of antibiotics.
    hardy = -4.4 + 2.8 * stays.carrier + 2.6 * exposure + 1.6 * earlier + 0.5 * stays.frailty
    strain = happens(random, hardy + 0.6 * log(dials.resistance)).astype(int)
    percentages = np.array([_RESISTANCE[name] for name in PATHOGENS])[organism, strain]
    expected = np.array([[drug in expected_resistance(name) for drug in PANEL] for name in PATHOGENS])
    # One draw serves all five beta-lactams, so a strain that resists a broad one resists the narrower ones too.
    draws = random.uniform(0, 100, (len(stays), 4))[:, [0, 0, 0, 0, 0, 1, 2, 3]]
    return Pathogens(organism, (draws < percentages) | expected[organism])
