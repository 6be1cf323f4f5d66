import pytest

from fedward_shared.errors import FedwardError
from fedward_shared.study import Study
from fedward_shared.tasks import TASKS, parse_task

OWN = {
    "name": "sepsis-warning",
    "label": "qsofa",
    "second_label": "icd-10",
    "every": "day",
    "complete": {"concepts": ["sbp", "ferritin"]},
    "infection_words": {"words": ["english", "urosepsis"], "negations": []},
    "codes": {"icd_10": "a41.5", "icd_9": ["038.4", "007"]},
    "concepts": {"ferritin": {"unit": "ug/L", "limits": [0, 1e5], "units": {"mg/L": 1000}}},
    "features": [{"values": "ferritin", "window": "3d"}],
}


@pytest.mark.parametrize("task", [*TASKS, OWN])
def test_a_study_is_saved_fully_resolved(task, tmp_path):
    study = Study.parse({"task": task}, "study")
    (tmp_path / "study.yaml").write_text(study.to_yaml(), encoding="utf-8")
    again = Study.read(tmp_path / "study.yaml")
    assert again == study and again.digest() == study.digest()
    assert again.task.model_fields_set >= set(study.task.model_dump(exclude_none=True))
    assert Study.model_validate_json(study.model_dump_json()) == study
    assert (study.layout.patient, study.layout.time) == ("patient", "time")


def test_options_override_the_defaults():
    task = parse_task(OWN)
    assert list(task.layout.features) == ["ferritin_last_3d"]
    assert task.measurements == {"ferritin_last_3d": "ferritin"}
    assert (task.horizon_hours, task.has_utility, task.codes.icd_10) == (24, False, ("A415",))
    assert {"abscess", "urosepsis"} <= set(task.infection_words.words)
    assert not {"english", "abscesso"} & set(task.infection_words.words)
    assert Study(task=task).digest() != Study(task=parse_task(OWN | {"label": "sepsis-3"})).digest()


def test_a_task_brings_models_unless_the_study_has_its_own():
    assert Study.parse({"task": "sepsis-warning"}, "").models["trees"].column_sample < 0.2
    assert Study.parse({"task": OWN}, "").models["trees"].column_sample is None
    own = Study.parse({"task": "sepsis-warning", "models": {"small": {"kind": "boosted-trees"}}}, "")
    assert list(own.models) == ["small"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "sepsis"}, "Did you mean 'sepsis-warning'"),
        ({"lable": "qsofa"}, "task.lable: unknown key. Did you mean 'label'"),
        ({"label": "qsofa", "second_label": "qsofa"}, "the same as `label`"),
        ({"every": "day", "horizon_hours": 6}, "would miss onsets"),
        ({"features": [{"values": "hart_rate", "window": "1h"}]}, "Did you mean 'heart_rate'"),
        ({"features": [{"values": "sepsis_onset", "window": "1h"}]}, "gives the label away"),
        ({"complete": {"concepts": ["sepsis_onset"]}}, "is not a measurement"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(FedwardError, match=message):
        parse_task({"name": "sepsis-warning"} | options)


@pytest.mark.parametrize("data", [None, 3, [], {"label": "qsofa"}])
def test_a_task_needs_a_name(data):
    with pytest.raises(FedwardError, match="give a task's name"):
        parse_task(data)
