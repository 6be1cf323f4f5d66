"""A question that a site poses itself."""

import numpy as np
import pytest

import fedward
from exports import NOON, read_site, write_site
from fedward_client.tasks import task_cases
from fedward_shared.errors import FedwardError
from fedward_shared.tasks import parse_task

FEATURES = [{"values": "crp", "window": "all"}]
CRP = f"patient,time,known,code,value\n1,{NOON},2024-01-10 13:00,crp,50"


def cases_of(folder, text, labelled=True, at=None, **options):
    records, _ = read_site(folder, cases=text, observations=CRP, stays=f"patient,time\n1,{NOON}")
    return task_cases(parse_task({"name": "own-cases", "features": FEATURES, **options}), records, labelled, at)


def test_a_case_sees_what_was_known_before_its_time(tmp_path):
    text = "patient,time,label\n1,2024-01-10 13:01,Died\n1,2024-01-10 13:00,lived\n1,2024-01-11 13:00,NA"
    table = cases_of(tmp_path, text, positive="died")
    np.testing.assert_array_equal(table.matrix, [[np.nan, 50]])
    assert table.labels.tolist() == [0, 1] and "1 of 3 cases" in table.notes[0]
    assert len(cases_of(tmp_path, text, labelled=False).times) == 3
    assert cases_of(tmp_path, text, False, np.datetime64("2024-01-12")).matrix.tolist() == [[50]]
    assert cases_of(tmp_path, text, classes=["died", "lived", "moved"]).labels.tolist() == [1, 0]


@pytest.mark.parametrize(("labels", "message"), [("1 yes", "none of 0, 1"), ("1 0", "two labels"), ("", "`cases`")])
def test_labels_that_cannot_be_used(tmp_path, labels, message):
    with pytest.raises(FedwardError, match=message):
        cases_of(tmp_path, "\n".join(["patient,time,label", *(f"1,{NOON},{label}" for label in labels.split())]))


def test_a_study_needs_only_the_tasks_name(tmp_path):
    levels = np.random.default_rng(0).uniform(1, 200, 400)
    observations = ["patient,time,code,value", *(f"{i},{NOON},crp,{level}" for i, level in enumerate(levels))]
    cases = ["patient,time,label", *(f"{i},2024-01-11 09:00,{level > 120}" for i, level in enumerate(levels))]
    site = write_site(tmp_path / "site", observations="\n".join(observations), cases="\n".join(cases))
    fedward.simulate({"name": "own", "task": "own-cases"}, data=site, split="iid", sites=2, out=tmp_path / "run")
    risks = fedward.predict(tmp_path / "run", site).set_index("patient")["risk"]
    assert np.corrcoef(risks[[str(i) for i in range(400)]], levels > 120)[0, 1] > 0.8
