"""A site's part of the consortium's antibiogram."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedward_client.case_table import UNKNOWN
from fedward_client.tasks.cultures.isolates import Isolate
from fedward_shared.vocabulary.drugs import DRUGS
from fedward_shared.vocabulary.organisms import ORGANISMS

_SPECIES_A_CASE = 8  # The same at every site, so that cases can be pooled. No blood culture grows as many.
_ORGANISM_CODES = {name: code for code, name in enumerate(ORGANISMS)}


def isolate_extras(episodes: Sequence[Sequence[Isolate]]) -> dict[str, NDArray[Any]]:
    """Return each case's first isolate of every species.

    `organisms` has shape (cases, 8): places in `ORGANISMS`, or -1. `susceptible` has shape (cases, 8, drugs).
    """
    organisms = np.full((len(episodes), _SPECIES_A_CASE), -1, np.int16)
    susceptible = np.full((*organisms.shape, len(DRUGS)), UNKNOWN, np.uint8)
    for case, grown in enumerate(episodes):
        firsts = {one.organism: one.results for one in reversed(grown) if one.organism in ORGANISMS}
        for place, (name, results) in enumerate(sorted(firsts.items())[:_SPECIES_A_CASE]):
            organisms[case, place] = _ORGANISM_CODES[name]
            susceptible[case, place] = [UNKNOWN if (one := results.get(drug)) is None else one for drug in DRUGS]
    return {"organisms": organisms, "susceptible": susceptible}
