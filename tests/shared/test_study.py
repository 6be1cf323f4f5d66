import pytest

import cohorts
from fedward import FedwardError
from fedward_shared.study import Study

TEXT = """\
name: bacteraemia
table:
  patient: ID
  label: BloodCulture
  positive: yes
  features: {AGE: number, SEX: [1, 2], ON: [No, None, 007], CRP: {kind: number, limits: [1e-5, 100]}}
models:
  trees: {kind: boosted-trees, trees: 250, depth: 4, learning_rate: 4e-2, bins: 16}
validation: {test_fraction: 0.2}
"""


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "study.yaml").write_text(text, encoding=encoding)
    return Study.read(tmp_path / "study.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_scalars_mean_what_their_field_means(tmp_path, encoding):
    study = read(tmp_path, TEXT.replace("bacteraemia", "Bakteriämie"), encoding)
    assert (study.name, study.table.positive, study.privacy) == ("Bakteriämie", "yes", "guarded")
    assert study.table.features["ON"].categories == ("No", "None", "007")
    assert study.table.features["CRP"].limits == (1e-5, 100)
    assert study.models["trees"].learning_rate == 0.04
    assert read(tmp_path, study.to_yaml()) == study


def test_null_is_a_name_where_it_is_a_key(tmp_path):
    assert "NULL" in read(tmp_path, TEXT.replace("AGE:", "NULL:")).table.features


def test_every_problem_is_listed_with_its_place(tmp_path):
    text = TEXT.replace("depth: 4", "dept: 4, l2: -1").replace("AGE: number", "AGE: numeric") + "privcy: exact\n"
    with pytest.raises(FedwardError) as error:
        read(tmp_path, text)
    assert sorted(problem.split("study.yaml: ")[1] for problem in error.value.problems) == [
        "models.trees.dept: unknown key. Did you mean 'depth'?",
        "models.trees.l2: Input should be greater than or equal to 0.",
        "privcy: unknown key. Did you mean 'privacy'?",
        "table.features.AGE.kind: Input should be 'number' or 'category'.",
    ]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("SEX: [1, 2]", "AGE: [1, 2]", "line 6: 'AGE' is given twice"),
        ("[1, 2]", "[1, 1]", "listed twice"),
        ("AGE:", "BloodCulture:", "used twice"),
        ("positive: yes", "", "either `positive`"),
        ("[1e-5, 100]", "[100, 0]", "lowest, highest"),
        ("  trees: {", "  ../up: {", "becomes a folder"),
        ("test_fraction: 0.2", "test_fraction: 0.95", "no patients to train on"),
        ("name: bacteraemia", "format: 2", "newer release"),
        ("name: bacteraemia", "name: !!python/object/apply:os.getcwd []", "line 1"),
        ("name: bacteraemia", "name: " + "[" * 5000, "YAML"),
        ("name: bacteraemia", "#" * 3_000_000, "over the limit"),
        (TEXT, "", "key: value"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_study_is_refused_by_its_cause(tmp_path, old, new, cause):
    with pytest.raises(FedwardError, match=cause):
        read(tmp_path, TEXT.replace(old, new))


def test_a_grid_may_hold_lists_and_has_one_hash_however_it_was_typed(tmp_path):
    study = cohorts.study(models={"mlp": {"kind": "mlp", "grid": {"width": [[8], [8, 4]], "l2": ["1e-3", 0.001, 0.1]}}})
    (path := tmp_path / "study.yaml").write_text(study.to_yaml())
    assert len(study.models["mlp"].points()) == 4 and Study.read(path).digest() == study.digest()


def test_a_problem_of_the_whole_study_is_a_plain_sentence():
    with pytest.raises(FedwardError, match=r"study: test_fraction and .* Lower one\.$"):
        cohorts.study(validation={"test_fraction": 0.95})
