"""What the terminal shows: progress bars, and a run's figures."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich import progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from fedward.api import Run
    from fedward_server.results import Progress


@contextmanager
def progress_bars(shown: bool) -> Iterator[Progress]:
    """Yield a function that moves the bar of a stage, and adds that bar when it first hears of it."""
    name = progress.TextColumn("{task.description}", markup=False)
    columns = name, progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn()
    tasks: dict[str, progress.TaskID] = {}
    with progress.Progress(*columns, console=Console(stderr=True), disable=not shown, refresh_per_second=5) as bars:

        def advance(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=done, total=total)

        yield advance


def show_run(run: Run) -> None:
    table = Table(
        "Model",
        "Kind",
        "Test AUROC",
        "95% interval",
        "Utility" * any(model.alarms for model in run.results.models.values()),
        box=None,
    )
    for name, model in (run.results.models | run.results.baselines).items():
        auroc = interval = ""
        if model.test and model.test.auroc is not None:
            auroc, (first, *others) = f"{model.test.auroc:.3f}", model.test.outcomes.values()
            interval = "{:.3f} to {:.3f}".format(*first.auroc_interval) if first and not others else "see the report"
        chosen = " (chosen)" * (name == run.results.chosen and len(run.results.models) > 1)
        table.add_row(
            Text(name + chosen),
            model.kind,
            auroc,
            interval,
            f"{model.alarms.utility:.3f}" if model.alarms else "",
        )
    Console().print(table)
    print(f"Report: {run.report}")
