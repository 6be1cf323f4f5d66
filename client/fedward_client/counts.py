"""Site steps that count patients, classes and feature values."""

import numpy as np

from fedward_client.cases import Cohort
from fedward_client.hashing import salted
from fedward_client.site import Site
from fedward_shared.arrays import Floats, Ints
from fedward_shared.cells import COUNT_SCALE, KEY_BITS, CellCounts, FeatureCells, to_keys
from fedward_shared.census import CountAgreement, CountClasses, CountPatients
from fedward_shared.query import Split


def count_patients(site: Site, query: CountPatients) -> Ints:
    return np.array([len(site.cohort(query.split).starts)])


def count_classes(site: Site, query: CountClasses) -> Ints:
    cohort = site.cohort(query.split)
    by_patient = (np.bincount(cohort.patients[cohort.labels == code]) for code in range(query.classes))
    return np.array([(rows.sum(), np.count_nonzero(rows), rows @ rows) for rows in by_patient], np.int64).T.ravel()


def count_agreement(site: Site, query: CountAgreement) -> Ints:
    cohort = site.cohort(query.split)
    second = site.cases.extras["second_labels"][cohort.rows] == 1
    return np.array([second.sum(), np.sum(second & (cohort.labels == 1))])


def count_feature_cells(site: Site, query: FeatureCells) -> Ints:
    return count_cells(feature_sample(site, query.split, query.share), query)


def feature_sample(site: Site, split: Split, share: float) -> Ints:
    return site.cached(("feature sample", split, share), lambda: _sample(site.cohort(split), share))


def count_cells(sorted_keys: Ints, query: CellCounts) -> Ints:
    return np.diff(np.searchsorted(sorted_keys, query.bounds)).ravel() * COUNT_SCALE


def sorted_keys(values: Floats) -> Ints:
    return to_keys(np.sort(values[~np.isnan(values)]))


def _sample(cohort: Cohort, share: float) -> Ints:
    """Return the keys of one row, chosen by its hash, of each patient in the share."""
    lowest = cohort.keys == np.minimum.reduceat(cohort.keys, cohort.starts)[cohort.patients]
    _, first = np.unique(cohort.patients[lowest], return_index=True)
    rows = np.sort(cohort.rows[lowest][first][salted(cohort.draws[cohort.starts], 0) <= share * 2.0**64])
    return np.concatenate([sorted_keys(values[rows]) + (j << KEY_BITS) for j, values in enumerate(cohort.matrix)])
