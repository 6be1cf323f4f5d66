"""What grew in each episode, and which drugs it is susceptible to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from fedward_client.records.model import OTHER, UNRESOLVED, ArrowTable
from fedward_client.tasks.cultures.episodes import Episodes
from fedward_shared.vocabulary.drugs import DRUGS
from fedward_shared.vocabulary.organisms import ORGANISMS, expected_resistance

Row = dict[str, Any]
Results = dict[str, bool | None]  # Whether an isolate is susceptible to each drug. None is an I that cannot be read.

# Methicillin resistance in a staphylococcus rules out every beta-lactam but ceftaroline (EUCAST's expert rules).
_METHICILLIN = ("OXA", "FOX", "FLC", "CLO")
_BETA_LACTAMS = {code for code, drug in DRUGS.items() if (drug.atc or "").startswith(("J01C", "J01D"))} - {"CPT"}


@dataclass(frozen=True)
class Isolate:
    """Growth that is not a contaminant. `organism` is a name in `ORGANISMS`, OTHER or UNRESOLVED.

    `results` are those `reported`, with expected resistance laid over them.
    """

    organism: str
    gram: str | None
    reported: Results
    results: Results

    @property
    def is_pathogen(self) -> bool:
        """Growth without a name could be a contaminant, unless it is Gram-negative, as no contaminant is."""
        return self.organism in ORGANISMS or self.gram == "negative"


def isolates(
    episodes: Episodes, cultures: ArrowTable, results: ArrowTable | None = None, breakpoints: str | None = None
) -> dict[int, list[Isolate]]:
    """Return the isolates of each episode that has any, earliest first, from these rows of its `cultures`."""
    cultures = cultures.filter(cultures["organism"].is_valid())
    grown: dict[int, list[Row]] = defaultdict(list)
    for episode, row in zip(episodes.holding(cultures).tolist(), cultures.to_pylist(), strict=True):
        grown[episode].append(row)
    strains = {} if results is None else _strains(results)
    found = {episode: list(_isolates(rows, strains, breakpoints)) for episode, rows in grown.items()}
    return {episode: some for episode, some in found.items() if some}


def all_of(answers: Iterable[bool | None]) -> bool | None:
    """One no settles it; otherwise one unknown leaves it unknown."""
    answers = set(answers)
    return False if False in answers else None if None in answers else True


def any_of(answers: Iterable[bool | None]) -> bool | None:
    answers = set(answers)
    return True if True in answers else None if None in answers else False


def _key(row: Row) -> tuple[Any, ...]:
    return row["patient"], row["culture"] or row["time"], row["organism"]


def _strains(results: ArrowTable) -> dict[tuple[Any, ...], dict[str | None, Results]]:
    """Return the results of each culture's organism, by isolate. Of two that disagree, the worse holds."""
    strains: dict[tuple[Any, ...], dict[str | None, Results]] = {}
    for row in results.select(["patient", "time", "culture", "organism", "isolate", "drug", "susceptible"]).to_pylist():
        found = strains.setdefault(_key(row), {}).setdefault(row["isolate"], {})
        found[row["drug"]] = all_of([found.get(row["drug"], True), row["susceptible"]])
    return strains


def _isolates(
    rows: list[Row], strains: dict[tuple[Any, ...], dict[str | None, Results]], breakpoints: str | None
) -> Iterator[Isolate]:
    named = [row for row in rows if row["organism"] in ORGANISMS]
    # A Gram stain is the first sight of what its culture then names.
    explained = {(_key(row)[1], ORGANISMS[row["organism"]].gram) for row in named}
    tested = {row["organism"] for row in named if _key(row) in strains}
    for row in sorted(rows, key=lambda row: (row["time"], row["culture"] or "", row["isolate"] or "")):
        name, own = row["organism"], strains.get(_key(row), {})
        organism = ORGANISMS.get(name)
        if organism and organism.contaminant:
            continue
        if name == OTHER and row["gram"] and (_key(row)[1], row["gram"]) in explained:
            continue
        if not own and name in tested:  # Laboratories test one bottle of several that grow the same species.
            continue
        matching = own.values() if row["isolate"] is None else [own.get(row["isolate"], own.get(None, {}))]
        for results in matching or [{}]:
            if organism:
                yield Isolate(name, organism.gram, results, _with_expected(name, results, breakpoints))
            else:
                yield Isolate(name, None if name == UNRESOLVED else row["gram"], results, results)


def _with_expected(name: str, results: Results, breakpoints: str | None) -> Results:
    """Expected resistance overrides a reported S."""
    resisted = list(expected_resistance(name, breakpoints))
    if ORGANISMS[name].genus == "Staphylococcus" and any(results.get(drug) is False for drug in _METHICILLIN):
        resisted += _BETA_LACTAMS
    return results | dict.fromkeys(resisted, False)
