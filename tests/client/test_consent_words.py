"""What a hospital is told will leave it."""

import pytest

import cohorts
from fedward_client.hospital.consent import _leaves
from fedward_shared.models.kinds import KINDS


def told(**settings):
    return " ".join(_leaves(cohorts.study(time="time", **settings)))


@pytest.mark.parametrize(
    "kind", [kind for kind, options in KINDS.items() if options.__module__.startswith("fedward_shared")]
)
def test_every_kind_says_what_it_sends(kind):
    words = told(models={"first": "commonest", "model": kind})
    assert "plugin" not in words and ("For 'model'" in words) == (kind != "existing")


def test_the_reports_sums_are_told_only_where_they_leave():
    assert "by ward" in told(subgroups=["ward"])
    assert "by ward" not in told(subgroups=["ward"], report="brief")
    assert "squares" in told() and "squares" not in told(privacy={"epsilon": 3})
