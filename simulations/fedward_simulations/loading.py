"""Reading every simulated site's data, so that all problems are known before training starts."""

import logging
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from fedward_client.cases import Cases
from fedward_client.tables.reader import TableReader
from fedward_client.tables.source import Data, describe
from fedward_shared.errors import FedwardError, Problems
from fedward_shared.query import MAX_SITES
from fedward_shared.study import Study
from fedward_simulations.partition import partition

log = logging.getLogger(__name__)


def load_sites(study: Study, sites: Mapping[str, Data]) -> dict[str, Cases]:
    if not 1 <= len(sites) <= MAX_SITES:
        raise FedwardError(f"A run needs 1 to {MAX_SITES} sites, and has {len(sites)}.")

    def load(name: str) -> Cases:
        with Problems.raised_at(f"Site {name}"):
            reader = TableReader(sites[name], study.layout)
        with Problems.raised_at(f"Site {name} ({describe(sites[name])})"):
            cases = reader.cases()
        for note in reader.notes:
            log.warning("Site %s: %s", name, note)
        return cases

    problems, loaded = Problems(), {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for name, future in {name: pool.submit(load, name) for name in sites}.items():
            with problems.at():
                loaded[str(name)] = future.result()
    problems.raise_any()
    return loaded


def load_divided(study: Study, data: Data, split: str, sites: int | None) -> dict[str, Cases]:
    reader = TableReader(data, study.layout)
    with Problems.raised_at(describe(data)):
        divided = partition(reader, study, split, sites)
    for note in reader.notes:
        log.warning("%s: %s", describe(data), note)
    return divided
