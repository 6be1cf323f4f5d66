"""Cases and labels of `antibiotic-review` on small records, worked out by hand."""

import pytest

from exports import write_site
from fedward_client.data import read_cases
from fedward_client.tasks import task_cases
from fedward_shared.errors import FedwardError
from fedward_shared.study import Study
from fedward_shared.tasks import parse_task
from wards import MINUTE, cases, fact, order, rows_of, ward

TASK = "antibiotic-review"
ADULT = 6574 * 24  # The hours from 2006-01-01 to 2024-01-01.


def review(time, prescription=None, decision="continue", **more):
    return fact(time, prescription=prescription, decision=decision, **more)


def test_a_case_is_a_reviewed_prescription_and_stop_or_change_is_positive():
    orders = [order("a", "TZP", 0, 100), order("b", "GEN", 1, 100), order("c", "MTR", 2, 100)]
    reviews = [review(10, "a"), review(10, "b", "stop"), review(34, "a", "change")]
    assert cases(TASK, "hour prescription drug label decision round", prescriptions=orders, reviews=reviews) == [
        (10, "a", "piperacillin/tazobactam", "no change", 0, 19723),
        (10, "b", "gentamicin", "stop or change", 2, 19723),
        (34, "a", "piperacillin/tazobactam", "stop or change", 1, 19724),
    ]


def test_a_review_of_the_patient_gives_way_to_one_of_the_prescription_and_that_to_its_correction():
    orders = [order("a", "TZP", 0), order("b", "GEN", 1), order("c", "MTR", 2), order("d", "MEM", 3, 4)]
    reviews = [review(10, "b", "stop"), review(10, "b", known=11), review(10, "c", "stop"), review(10, None, "change")]
    assert cases(TASK, "prescription decision", prescriptions=orders, reviews=reviews) == [("a", 1), ("b", 0), ("c", 2)]


def test_a_prescription_runs_from_just_after_its_start_to_its_end_and_other_reviews_are_counted():
    reviews = [review(hour, "a") for hour in (0, MINUTE, 48, 48 + MINUTE)] + [review(5, "nothing")]
    tables = {"prescriptions": [order("a", "TZP", 0, 48)], "reviews": reviews}
    assert cases(TASK, "hour", **tables) == [(MINUTE,), (48,)]
    assert any(note.startswith("3 of 5 reviews") for note in task_cases(parse_task(TASK), ward(**tables), True).notes)


@pytest.mark.parametrize(
    ("drug", "more", "kept"),
    [
        ("VAN", {}, True),
        ("VAN", {"route": None}, True),
        ("VAN", {"route": "oral"}, False),
        ("CIP", {"route": "other"}, False),
        ("RFX", {"route": "oral"}, False),
        ("RIF", {"indication": "pulmonary tuberculosis"}, False),
        ("RIF", {"indication": "prosthetic joint infection"}, True),
        ("SXT", {"indication": "prophylaxis"}, False),
        ("SXT", {"indication": "UTI"}, True),
        ("CZO", {"indication": "surgical prophylaxis"}, True),
    ],
)
def test_only_systemic_drugs_that_are_not_long_term_have_cases(drug, more, kept):
    assert len(cases(TASK, "hour", prescriptions=[order("a", drug, 0, **more)], reviews=[review(5)])) == kept


def test_a_patient_has_cases_from_the_age_of_18():
    tables = {"patients": [{"id": "1", "birth": 10 - ADULT}], "prescriptions": [order("a", "TZP", 0)]}
    assert cases(TASK, "hour", reviews=[review(10 - MINUTE), review(10)], **tables) == [(10,)]


def test_the_prescriptions_own_features():
    orders = [
        order("old", "AMX", -200, -100),
        order("first", "CRO", -48, -36),
        order("a", "FOS", 0, 300, route="oral", dose_grams=3, indication="N39.0", planned_end=72),
        order("b", "GEN", 2, 300),
        order("stopped", "MTR", 2, 9),
        order("later", "VAN", 11, 300, known=2),
    ]
    doses = [fact(hour, drug="FOS", prescription="a") for hour in (0, 8, 10)] + [
        fact(3, drug="FOS"),
        fact(-1, drug="FOS"),
    ]
    columns = "drug_class aware route indication dose_grams doses_given hours_on_prescription hours_left "
    columns += "hours_on_therapy prescriptions_in_episode drugs_in_combination"
    assert cases(TASK, columns, prescriptions=orders, doses=doses, reviews=[review(10)]) == [
        ("other", "watch", "oral", "urogenital", 3, 3, 10, 62, 58, 4, 2),
        ("aminoglycoside", "access", "intravenous", "unknown", None, 0, 8, None, 58, 4, 2),
    ]


def test_time_left_is_that_of_the_version_in_force_and_never_the_stop_that_overwrote_it():
    versions = [
        order("a", "TZP", 0, 12, planned_end=120, replaced=11),
        order("a", "TZP", 0, 12, planned_end=12, known=11),
    ]
    reviews = [review(10), review(11), review(11.5)]
    assert cases(TASK, "hours_left", prescriptions=versions, reviews=reviews) == [(110,), (109,), (0.5,)]
    assert cases(TASK, "hours_left", prescriptions=[order("a", "TZP", 0, 12)], reviews=reviews[:1]) == [(None,)]


def test_the_isolates_result_is_the_one_released_so_far():
    isolate = {"culture": "c", "organism": "Klebsiella pneumoniae"}
    tables = {
        "prescriptions": [order("a", "CRO", 0), order("b", "AMP", 1)],
        "cultures": [fact(-72, known=20, specimen="blood", **isolate)],
        "susceptibilities": [
            fact(-73, drug="CRO", result="R", **isolate | {"culture": "too early"}),
            fact(-72, known=30, replaced=40, drug="CRO", result="S", **isolate),
            fact(-72, known=40, drug="CRO", result="R", **isolate),
        ],
    }
    found = cases(TASK, "isolate_result", reviews=[review(hour) for hour in (20, 30, 40, 41)], **tables)
    assert [result for (result,) in found] == ["none", "none", "untested", "R", "S", "R", "R", "R"]


def test_the_worklist_has_those_in_hospital_and_an_open_order_lapses_at_discharge():
    stays = [fact(0, kind="hospital", end=20), fact(20, kind="hospital", end=50), fact(100, kind="hospital")]
    orders = [order("open", "TZP", 1), order("home", "AMX", 40, planned_end=110), order("off", "GEN", 2, replaced=45)]
    listed = {at: cases(TASK, "prescription", at, stays=stays, prescriptions=orders) for at in (45, 50, 60, 105, 111)}
    assert listed == {
        45: [("open",), ("off",), ("home",)],
        50: [("open",), ("home",)],
        60: [],
        105: [("home",)],
        111: [],
    }


def test_a_site_without_reviews_predicts_each_morning_and_cannot_train():
    orders = [order("a", "TZP", 6, 54), order("b", "GEN", 53, 60)]
    assert cases(TASK, "hour prescription", labelled=False, prescriptions=orders) == [(30, "a"), (54, "a"), (54, "b")]
    with pytest.raises(FedwardError, match="`reviews`"):
        cases(TASK, "hour", prescriptions=orders)


def test_an_untidy_export(tmp_path):
    site = write_site(
        tmp_path,
        prescriptions="""
            patient,prescription,time,end,drug,route,dose,dose_unit,status
            1,a,2024-01-01 01:00,,Pip/Tazo,IV,4500,mg,active
            1,b,2024-01-01 02:00,2024-01-05 02:00,ceftriaxone sodium,i.v.,2,g,
            1,c,2024-01-01 03:00,,Meropenem,IV,1,g,CANCELLED
            1,d,2024-01-01 04:00,,Zyxomycin,IV,1,g,
        """,
        reviews="""
            patient,time,prescription,decision
            1,2024-01-01 10:00,a,IV to oral
            1,2024-01-01 10:00,b,No change
            1,2024-01-01 10:00,c,Stop
            1,2024-01-01 10:00,d,Stop
            1,2024-01-02 10:00,a,Shorten
            1,2024-01-02 10:00,b,STOP
        """,
    )
    study = Study.parse({"task": TASK}, "")
    table = read_cases(study, site)
    found = [(row["prescription"], row["dose_grams"], row["decision"]) for row in rows_of(study.task, table)]
    assert found == [("a", 4.5, 1), ("b", 2, 0), ("a", 4.5, 1), ("b", 2, 2)]
    assert any(note.startswith("2 of 6 reviews") for note in table.notes)
