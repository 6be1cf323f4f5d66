import csv
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exports import write_site
from fedward_client.records.reading import read_records
from fedward_client.tasks.therapy import therapy_episodes
from fedward_shared.vocabulary.indications import indication
from wards import MINUTE, clock, order, ward


def link(first, second):
    if first["combination"] == second["combination"]:
        return "combination"
    return "continuation" if first["episode"] == second["episode"] else "not an edge"


def linked(*orders, at=1000):
    return therapy_episodes(ward(prescriptions=orders), clock(at)).to_pylist()


def test_the_pairs_of_ramses_come_out_as_its_authors_expect(reference, tmp_path):
    with (reference / "prescription-links/prescription_linkage_edges_classes.csv").open() as file:
        expected = {row["patient_id"]: row["edge_type"] for row in csv.DictReader(file)}
    with (reference / "prescription-links/prescription_linkage_prescriptions.csv").open() as file:
        columns = "patient_id prescription_id authoring_date prescription_start prescription_end drug_code"
        lines = [",".join(row[name].removesuffix(" GMT") for name in columns.split()) for row in csv.DictReader(file)]
    site = write_site(tmp_path, prescriptions="\n".join(["patient,prescription,known,time,end,drug", *lines]))
    rows = therapy_episodes(read_records(site)[0], np.datetime64("2017-01-01")).to_pylist()
    assert len(expected) == 26
    assert {a["patient"]: link(a, b) for a, b in zip(rows[::2], rows[1::2], strict=True)} == expected


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        (order("b", "GEN", 48 + 36, 100), "continuation"),
        (order("b", "GEN", 48 + 36 + MINUTE, 100), "not an edge"),
        (order("b", "GEN", 24, 100, known=6), "combination"),
        (order("b", "GEN", 24, 100, known=6 + MINUTE), "continuation"),
        (order("b", "GEN", 24 + MINUTE, 100, known=0), "continuation"),
        (order("b", "AMX", 1, 1), "continuation"),
        (order("b", "AMX", 0, 0), "combination"),
    ],
)
def test_each_bound_is_included(second, expected):
    assert link(*linked(order("a", "AMX", 0, 48, known=0), second)) == expected


def test_a_gap_is_measured_from_the_latest_end_and_an_open_order_runs_on():
    for end in (200, None):
        rows = linked(order("a", "AMX", 0, end), order("b", "GEN", 30, 31), order("c", "MEM", 150, 160))
        assert [row["episode"] for row in rows] == ["a", "a", "a"]


@given(st.lists(st.tuples(*(st.integers(0, most) for most in (1, 1, 3, 20, 5))), max_size=9))
def test_links_are_the_connected_components_of_the_pairs(drawn):
    orders = [
        order(str(i), ("AMX", "GEN")[drug], 6 * start, 6 * (start + length), known=6 * (start - early), patient=patient)
        for i, (patient, drug, early, start, length) in enumerate(drawn)
    ]

    def follows(a, b):
        return a["time"] <= b["time"] <= a["end"] + 36

    def joins(a, b):
        kinds = {(True, True): True, (False, False): b["time"] <= a["end"], (True, False): a["drug"] == b["drug"]}
        close = 0 <= b["time"] - a["time"] <= 24 and abs(a["known"] - b["known"]) <= 6
        return close and kinds.get((a["single"], b["single"]), False)

    rows = linked(*orders)
    for column, rule in (("episode", follows), ("combination", joins)):
        parts = {one["prescription"]: frozenset([one["prescription"]]) for one in orders}
        for a, b in combinations(orders, 2):
            if a["patient"] == b["patient"] and (rule(a, b) or rule(b, a)):
                whole = parts[a["prescription"]] | parts[b["prescription"]]
                parts |= dict.fromkeys(whole, whole)
        found = {frozenset(one["prescription"] for one in rows if one[column] == row[column]) for row in rows}
        assert found == set(parts.values())


@pytest.mark.parametrize(
    ("text", "group", "sepsis"),
    [
        ("Community-acquired PNEUMONIA", "lungs", False),
        ("?UTI", "urogenital", False),
        ("Urosepsis", "urogenital", True),
        ("Sepsis, source unknown", "sepsis", True),
        ("cellulitis, also chest infection", "skin", False),
        ("no pneumonia; acute cholecystitis", "bile", False),
        ("septic arthritis", "bone", False),
        ("Harnwegsinfektion", "urogenital", False),
        ("sepse de foco pulmonar", "lungs", True),
        ("oral switch", "unknown", False),
        ("oral", "oral", False),
        ("ear_nose_throat", "ear_nose_throat", False),
        ("J18.9", "lungs", False),
        ("A41.9 n39.0", "urogenital", True),
        ("R65.21", "sepsis", True),
        ("599.0", "urogenital", False),
        ("Surgical prophylaxis (joint)", "prophylaxis", False),
        ("Pulmonary TB", "long_term", False),
        ("PJP prophylaxis", "long_term", False),
        ("A15.0", "long_term", False),
        ("233604007", "unknown", False),
        (None, "unknown", False),
    ],
)
def test_an_indication_is_read_from_words_or_codes(text, group, sepsis):
    assert indication(text) == (group, sepsis)
