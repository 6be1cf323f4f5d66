"""A site compares its own values with the consortium's medians. What it finds stays in its own log."""

import logging

import numpy as np

from fedward_client.counts import feature_sample
from fedward_client.site import Site
from fedward_shared.cells import KEY_BITS, TellMedians, from_keys

log = logging.getLogger(__name__)

_FEWEST_PATIENTS = 20
_SMALLEST_FACTOR = 1.5  # Haemoglobin's two units, the closest pair, are 1.6 apart.


def compare_medians(site: Site, query: TellMedians) -> None:
    keys, names = feature_sample(site, query.split, query.share), list(site.study.layout.features)
    for column, median in zip(query.columns.tolist(), query.medians.tolist(), strict=True):
        own = from_keys(keys[slice(*np.searchsorted(keys, [column << KEY_BITS, (column + 1) << KEY_BITS]))])
        if len(own) >= _FEWEST_PATIENTS and median:
            low, middle, high = np.quantile(own, [0.1, 0.5, 0.9]).tolist()
            factor = middle / median
            if factor > 0 and max(factor, 1 / factor) >= _SMALLEST_FACTOR and not low <= median <= high:
                log.warning(
                    "%s: the median of '%s' is %.3g times the consortium's. Check that all sites use the same unit.",
                    f"Site {site.name}" if site.name else "This site",
                    names[column],
                    factor,
                )
