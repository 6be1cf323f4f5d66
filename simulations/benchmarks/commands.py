"""Times every command and its Python twin, and every kind of model and task, on invented inputs of many shapes.

    python simulations/benchmarks/commands.py [start] [kinds] [shapes] [defaults] [tasks] [commands]

Each line is one new process, start-up included, on a quiet Linux machine. `python deploy/warm.py` compiles the kernels
beforehand. "Peer" is pooled XGBoost's time over Fedward's. "Growth" is time and peak memory over those at a tenth of
the size.
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import yaml
from generated import Shape, write_study
from speed import FEDWARD, PEER, TREES, Command, measure, simulate

from fedward.api import DEMO_PATIENTS

SMALL = Shape(rows=243, sites=2)
# Each shape, and its twin of a tenth the size.
SHAPES = {
    "2,000 columns": (Shape(numbers=2000), Shape(numbers=200)),
    "1,000,000 rows": (Shape(rows=1_000_000), Shape(rows=100_000)),
    "30 classes": (Shape(classes=30), Shape(classes=3)),
    "200 categories": (Shape(categories=200), Shape(categories=20)),
    "50 sites": (Shape(sites=50), Shape(sites=5)),
}
FAMILIES = ["boosted-trees", "random-forest", "logistic", "svm", "mlp"]
OTHERS = ["decision-tree", "commonest", "lstm", "gru", "cnn-lstm", "cnn-gru", "transformer"]
AT_SITES = ["knn", "knn-dtw", "svc", "adaboost", "c5", "lightgbm", "catboost"]
PATIENTS, AT = 2000, "2023-12-31 23:00"


def show(name: str, command: Command, peer: Command | None = None, tenth: Command | None = None) -> None:
    own, ratio, growth = measure(command), "", ""
    if peer:
        ratio = f"{measure(peer).seconds / own.seconds:.1f}x"
    if tenth:
        less = measure(tenth)
        growth = f"{own.seconds / less.seconds:.1f}x, {own.gigabytes / less.gigabytes:.1f}x"
    print(f"  {name:44}{own.seconds:8.2f}{own.cpu:8.2f}{own.gigabytes:7.2f}{ratio:>7}{growth:>13}", flush=True)


def table(shape: Shape) -> Path:
    """Written in a process of its own, since a child's peak memory starts from its parent's."""
    if not (folder := Path("-".join(map(str, shape)))).exists():
        with ProcessPoolExecutor(1) as pool:
            pool.submit(write_study, shape, folder).result()
    return folder


def study_of(shape: Shape, **models: Any) -> tuple[Path, list[Path]]:
    folder = table(shape)
    document = (folder / "study.yaml").read_text(encoding="utf-8") + yaml.safe_dump({"models": models})
    (folder / "timed.yaml").write_text(document, encoding="utf-8")
    return folder / "timed.yaml", sorted(folder.glob("*.parquet"))


def train(shape: Shape, **models: Any) -> Command:
    return simulate(*study_of(shape, **models), table(shape) / "run")


def hospitals() -> list[Path]:
    if not Path("sites").exists():
        measure([*FEDWARD, "synth", "sites", "--sites", "3", "--patients", str(PATIENTS), "--dial", "inpatients=0.05"])
    return sorted(path for path in Path("sites").iterdir() if path.is_dir())


def pose(task: str) -> Command:
    Path(f"{task}.yaml").write_text(f"task: {task}", encoding="utf-8")
    return simulate(Path(f"{task}.yaml"), hospitals(), Path(task))


def start() -> None:
    """Starting up. The limit for --help is 0.3 s"""
    show("--help", [*FEDWARD, "--help"])
    show("import fedward", [sys.executable, "-c", "import fedward"])
    show("243 rows, with no kernel compiled", ["env", "NUMBA_CACHE_DIR=kernels", *train(SMALL, m="boosted-trees")])


def kinds() -> None:
    """243 rows at 2 sites. The limit is 5 s"""
    for kind in FAMILIES + OTHERS:
        show(kind, train(SMALL, m=kind))
    show("two-step", train(SMALL._replace(classes=3), m="two-step"))
    for kind in AT_SITES:
        show(f"{kind}, beside commonest", train(SMALL, m=kind, shared="commonest"))


def shapes() -> None:
    """100 boosted trees of depth 6. Unless named: 4,000 rows, 25 columns, 2 classes, 3 sites"""
    for name, (shape, tenth) in SHAPES.items():
        study, tables = study_of(shape, m=TREES)
        show(name, train(shape, m=TREES), [sys.executable, PEER, "pooled", study, *tables], train(tenth, m=TREES))


def defaults() -> None:
    """Each family's defaults"""
    for name in ("2,000 columns", "30 classes"):
        for kind in FAMILIES:
            show(f"{name}, {kind}", train(SHAPES[name][0], m=kind))


def tasks() -> None:
    """Each task's defaults, from the raw records of 3 hospitals of 2,000 patients"""
    for task in DEMO_PATIENTS:
        show(task, pose(task))


def commands() -> None:
    """The other commands, and their twins. 30 trees on 4,000 rows, or a hospital of 2,000 patients"""
    folder, site, task = table(Shape()), hospitals()[0], "bloodstream-infection"
    (study, tables), rows, run = study_of(Shape(), m=TREES | {"trees": 30}), folder / "all.csv", folder / "run"
    measure(simulate(study, tables, run))
    if not Path(task).exists():
        measure(pose(task))
    Path("sweep.yaml").write_text(f"study: {study}\nsplits: [iid]\nsites: [3]\nseeds: [0]", encoding="utf-8")
    divided = {"data": rows, "sites": 3}
    calls: list[tuple[str, list[Any], dict[str, Any]]] = [
        ("draft", [rows], {"label": "y", "out": "draft.yaml"}),
        ("simulate", [study], divided | {"out": "simulated"}),
        ("predict", [run, rows], {"out": "risks.csv"}),
        ("predict", [run, rows], {"out": "risks.csv", "explain": True}),
        ("evaluate", [run, rows], {"out": "evaluated"}),
        ("sweep", ["sweep.yaml"], {"data": rows, "out": "swept"}),
        ("audit", [study], divided | {"out": "audited", "patients": 500}),
        ("site report", [run, tables[0]], {"out": "own"}),
        ("site draft", [site], {"out": "drafted"}),
        ("site check", [site], {}),
        ("site worklist", [task, site], {"at": AT, "out": "list.csv"}),
    ]
    for name, given, options in calls:
        arguments, options = list(map(str, given)), options | {"overwrite": True}
        options = {key: str(value) if isinstance(value, Path) else value for key, value in options.items()}
        words = [f"--{key}" if value is True else f"--{key}={value}" for key, value in options.items()]
        show(name + " --explain" * ("explain" in options), [*FEDWARD, *name.split(), *arguments, *words])
        twin = f"fedward.{name.replace(' ', '.')}"
        show(f"  {twin}()", [sys.executable, "-c", f"import fedward; {twin}(*{arguments}, **{options})"])
    more, fewer = ([*FEDWARD, "synth", f"s{n}", "--sites", "1", "--patients", str(n)] for n in (10_000, 1000))
    show("synth, 10,000 patients", more, tenth=fewer)
    more, fewer = ([*FEDWARD, "site", "check", str(next(Path(f"s{n}").glob("*/")))] for n in (10_000, 1000))
    show("site check, 10,000 patients", more, tenth=fewer)


def main() -> None:
    parts = {part.__name__: part for part in (start, kinds, shapes, defaults, tasks, commands)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=[[], *parts], help="all, by default", metavar="PART")
    chosen = [parts[name] for name in parser.parse_args().parts or parts]
    print(f"{'':46}{'Seconds':>8}{'CPU':>8}{'GB':>7}{'Peer':>7}{'Growth':>13}")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["FEDWARD_CACHE"] = str(Path(folder, "records"))
        for part in chosen:
            print(part.__doc__)
            part()


if __name__ == "__main__":
    main()
