"""Reading patients out of the totals that the coordinator receives while trees grow.

The attacker is helped: it is told which nodes hold exactly one positive patient, and who that is.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

import cohorts
from fedward_client.site import Site
from fedward_server.steps import drive
from fedward_server.training import run_study
from fedward_shared.trees.binning import to_bins
from fedward_shared.trees.queries import GrowLevel, StartBoosting


@dataclass
class Node:
    """What the coordinator knows of a node, a (2, bins) array a feature, and the rows that are really in it."""

    features: np.ndarray
    cells: list
    rows: np.ndarray


@dataclass
class View:
    nodes: list
    bins: np.ndarray
    labels: np.ndarray
    patients: np.ndarray


def coordinator_view(study, sites):
    """Run the study over the grid, and keep every histogram that the coordinator gets or can get by subtraction."""
    federation, seen = cohorts.federation(study, cohorts.sites(study, sites)), []

    def total(queries):
        totals = federation.total(queries)
        seen.extend(zip(queries, totals, strict=True))
        return totals

    drive(run_study(study, lambda *_: None), total)
    start = next(query for query, _ in seen if isinstance(query, StartBoosting))
    parts = [Site(study, cases).cohort(start.split) for cases in sites.values()]
    bins = np.hstack([to_bins(cohort.matrix, cohort.rows, start.ensemble) for cohort in parts])
    sizes = np.array([len(edges) + 2 for edges in start.ensemble.edges])
    nodes, known = [], {}
    for query, numbers in seen:
        if not isinstance(query, GrowLevel) or not len(query.histograms):
            continue
        sums = numbers[len(query.nodes) :].reshape(2, -1)[:, len(query.nodes) :] / query.units.scale
        for node, cells in zip(query.histograms, np.split(sums, len(query.histograms), axis=1), strict=True):
            found = {0: (cells, np.arange(bins.shape[1]))}
            if node:
                parent, feature, low, high, missing_right = query.splits[(node - 1) // 2]
                (whole, rows), sibling = known[parent], node + 1 if node % 2 else node - 1
                values = bins[feature, rows]
                mine = np.where(values == 0, missing_right, (values >= low) & (values <= high)) != node % 2
                found = {node: (cells, rows[mine]), sibling: (whole - cells, rows[~mine])}
            known |= found
            cuts = np.cumsum(sizes[query.features])[:-1]
            nodes += [Node(query.features, np.split(cells, cuts, axis=1), rows) for cells, rows in found.values()]
    patients = np.unique(np.concatenate([cohort.draws for cohort in parts]), return_inverse=True)[1]
    return View(nodes, bins, np.concatenate([cohort.labels for cohort in parts]), patients)


def linked_by_gradient(view):
    """Return the patients for whom equal cells link half or more of a node's features into one of their rows."""
    found = set()
    for node in view.nodes:
        if len(node.rows) > 200:
            continue
        places = defaultdict(list)
        for feature, cells in zip(node.features, node.cells, strict=True):
            for bin_, cell in enumerate(map(tuple, cells.T.tolist())):
                places[cell].append((feature, bin_))
        for cell, place in places.items():
            features, bins = np.array(place).T
            if cell != (0, 0) and len(set(features)) == len(place) >= len(node.features) / 2:
                matches = (view.bins[np.ix_(features, node.rows)] == bins[:, None]).all(axis=0)
                if len(who := set(view.patients[node.rows[matches]])) == 1:
                    found |= who
    return found


def read_by_sign(view, over_trees):
    """Return the patients who are read from nodes where theirs are the only negative gradients.

    The guess for a feature is its bin with the lowest gradient, in one node or summed over all such nodes. A patient
    is read if the guess is right for four in five of eight or more features that they hold steady at an uncommon value.
    """
    commonest = np.array([np.bincount(column).argmax() for column in view.bins])
    evidence, found = defaultdict(lambda: defaultdict(float)), set()
    for n, node in enumerate(view.nodes):
        positives = set(view.patients[node.rows[view.labels[node.rows] == 1]])
        if len(positives) == 1:
            (patient,) = positives
            for feature, cells in zip(node.features, node.cells, strict=True):
                evidence[patient, 0 if over_trees else n][feature] += cells[0]
    own_bins = {patient: view.bins[:, (view.patients == patient) & (view.labels == 1)] for patient, _ in dict(evidence)}
    for (patient, _), gradients in evidence.items():
        hits = []
        for feature, summed in gradients.items():
            ((value, rows),) = Counter(own_bins[patient][feature].tolist()).most_common(1)
            if value != commonest[feature] and rows >= 0.8 * own_bins[patient].shape[1]:
                hits.append(summed.argmin() == value)
        if len(hits) >= 8 and np.mean(hits) >= 0.8:
            found.add(patient)
    return found


def every_route(view):
    return linked_by_gradient(view), read_by_sign(view, over_trees=False), read_by_sign(view, over_trees=True)
