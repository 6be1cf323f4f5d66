from itertools import pairwise

import numpy as np
import pytest

import cohorts
from fedward import FedwardError
from fedward_simulations.loading import load_divided

FRAME, STUDY = cohorts.patients(2000), cohorts.study()


@pytest.mark.parametrize("split", ["iid", "label:0.3", "size:0.3", "feature:age"])
def test_every_patient_goes_whole_to_one_site(split):
    sites = load_divided(STUDY, FRAME, split, 6).values()
    assert len(sites) == 6
    assert sum(len(site.labels) for site in sites) == len(FRAME)
    assert sum(len(set(site.patients)) for site in sites) == 2000


def test_each_split_skews_what_it_names():
    def spread(split, measure):
        return np.std([measure(site) for site in load_divided(STUDY, FRAME, split, 5).values() if len(site.labels)])

    measures = {
        "label:0.5": lambda site: site.labels.mean(),
        "size:0.5": lambda site: len(site.labels),
        "feature:age": lambda site: site.matrix[0].mean(),
    }
    for split, measure in measures.items():
        assert spread(split, measure) > 4 * spread("iid", measure)


def test_a_column_names_the_sites():
    sites = load_divided(STUDY, FRAME.assign(hospital=FRAME["id"].str[-1]), "column:Hospital", None)
    assert {name: len(site.labels) for name, site in sites.items()} == FRAME["id"].str[-1].value_counts().to_dict()


@pytest.mark.parametrize("split", ["random", "time", "label", "label:0", "size:x", "feature:nothing", "column:nothing"])
def test_a_bad_split_is_refused(split):
    with pytest.raises(FedwardError, match=split.split(":")[-1]):
        load_divided(STUDY, FRAME, split, None)


def test_a_split_by_time_gives_each_site_a_stretch_of_the_studys_period():
    frame = FRAME.assign(day=np.datetime64("2020-01-01") + np.random.default_rng(0).integers(0, 700, len(FRAME)))
    sites = load_divided(cohorts.study(time="day", period={"start": "2021-01-01"}), frame, "time", 4).values()
    firsts = [[site.extras["times"][site.patients == key].min() for key in set(site.patients)] for site in sites]
    assert np.ptp(list(map(len, firsts))) <= 1 and min(firsts[0]) == np.datetime64("2021-01-01")
    assert all(max(earlier) <= min(later) for earlier, later in pairwise(firsts))
