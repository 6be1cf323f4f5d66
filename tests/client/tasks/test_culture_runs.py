"""Both culture tasks from raw records to results, on invented hospitals; and the example studies on real tables."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import cohorts
import fedward
from fedward_client.hospital.scope import Scope
from fedward_client.records.model import final
from fedward_client.records.reading import read_records
from fedward_server.antibiogram import antibiogram
from fedward_shared.antibiogram import CountIsolates, CountSusceptible
from fedward_shared.secure_sum.protocol import RefusedError
from fedward_shared.study import Study
from fedward_shared.vocabulary.organisms import ORGANISMS
from fedward_simulations.loading import load_sites

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture(scope="module")
def hospitals(tmp_path_factory):
    return fedward.synth(tmp_path_factory.mktemp("cultures") / "sites", sites=3, patients=1200, seed=7)


def antibiogram_of(hospitals, privacy):
    study = Study.parse({"task": {"name": "susceptibility", "min_isolates": 20}, "privacy": privacy}, "")
    found = cohorts.federation(study, cohorts.sites(study, load_sites(study, hospitals))).run(antibiogram(study))
    return {row.organism: row for row in found.rows}


def first_isolates(hospitals):
    """Every result of each patient's first blood isolate of each pathogen, by pandas."""
    frames = []
    for folder in hospitals.values():
        records, _ = read_records(folder)
        cultures, results = (final(table).to_pandas() for table in (records.cultures, records.susceptibilities))
        pathogens = [name for name, organism in ORGANISMS.items() if not organism.contaminant]
        cultures = cultures[(cultures.specimen == "blood") & cultures.organism.isin(pathogens)]
        first = cultures.sort_values("time").drop_duplicates(["patient", "organism"])[["culture", "organism"]]
        frames.append(
            first.astype(str).merge(results.astype({"organism": str}), how="left", on=["culture", "organism"])
        )
    return pd.concat(frames, keys=hospitals, names=["site", None]).reset_index()


def test_the_antibiogram_counts_first_isolates_and_withholds_small_cells(hospitals):
    exact, results = antibiogram_of(hospitals, "exact"), first_isolates(hospitals)
    isolates = results.drop_duplicates(["site", "culture", "organism"]).organism.value_counts()
    assert {name: row.isolates for name, row in exact.items()} == dict(isolates[isolates >= 20])
    assert len(exact) > 2 and (isolates < 20).any()
    for name, row in exact.items():
        answers = results[results.organism == name].dropna(subset="susceptible").groupby("drug", observed=True)
        expected = {drug: (len(one), round(100 * one.susceptible.mean())) for drug, one in answers if len(one) >= 20}
        cells = {drug: (cell.tested, cell.susceptible_percent) for drug, cell in row.drugs.items()}
        assert cells == expected | {drug: (None, 0) for drug in cells if cells[drug][0] is None}
    assert exact["Klebsiella pneumoniae"].drugs["AMP"].tested is None

    noised = antibiogram_of(hospitals, "guarded")["Escherichia coli"].drugs
    pairs = [
        (noised[drug].tested, cell.tested) for drug, cell in exact["Escherichia coli"].drugs.items() if cell.tested
    ]
    assert 0 < np.abs(np.diff(pairs)).max() < 7


def test_a_hospital_gives_an_antibiogram_only_for_this_task(hospitals):
    def scope(task):
        return Scope(cohorts.site(Study.parse({"task": task}, ""), next(iter(hospitals.values()))))

    allowing = scope("susceptibility")
    allowing.check(CountSusceptible(organism="Escherichia coli"))
    with pytest.raises(RefusedError):
        allowing.check(CountSusceptible(organism="E. coli"))
    with pytest.raises(RefusedError):
        scope("bloodstream-infection").check(CountIsolates())
