"""The command that audits a study's privacy."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fedward import auditing
from fedward.commands.options import DataOption, Overwrite, SiteCount, SiteOptions, SplitOption, given_sites

app = typer.Typer()


@app.command()
def audit(
    study: Annotated[Path, Argument(help="The study file.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for audit.html and audit.json.")],
    site: SiteOptions = None,
    data: DataOption = None,
    split: SplitOption = None,
    sites: SiteCount = None,
    epsilon: Annotated[
        float | None, Option(metavar="E", help=f"Of the private run: the study's own, or {auditing.USUAL_EPSILON}.")
    ] = None,
    patients: Annotated[int | None, Option(metavar="N", help="Audit a random sample of so many patients.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure what sums and models give away at each privacy level."""
    members = given_sites(site, sites)
    done = auditing.audit(
        study,
        members,
        data=data,
        split=split,
        out=out,
        epsilon=epsilon,
        patients=patients,
        overwrite=overwrite,
        progress=True,
    )
    _show(done)


def _show(done: auditing.Audit) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from fedward_simulations.audit.wording import summary_rows, verdicts

    figures = "AUROC", "Rows\nrebuilt", "Attributes\nfrom sums", "Attributes\nfrom model", "Member-\nship"
    columns = (Column(name, justify="right", no_wrap=True) for name in figures)
    table, console = Table(Column("Privacy, model", overflow="fold"), *columns, box=None), Console()
    level, refusals = None, []
    for row in summary_rows(done.results):
        if level != (level := row.level):
            table.add_row(Text(level.partition(",")[0], "bold"))
        cells = [Text(c.text + "*" * bool(c.is_leak and c.detail), "red" * c.is_leak) for c in row.cells]
        table.add_row(Text(f"  {row.name}"), *cells or [Text("refused")])
        refusals += [f"{row.name}, {level}: {row.model.refused}"] * bool(row.model.refused)
    console.print(table)
    levels = done.results.levels
    unread = ", ".join(dict.fromkeys(name for own in levels.values() for name in own.unread))
    lines = [
        "Attributes and membership are percentage points above chance. * The 95% interval lies above 0.",
        *(sentence for sentence, _ in verdicts(done.results)),
        *refusals,
        *done.results.notes,
        *(f"Under {name}: {note}" for name, own in levels.items() for note in own.notes),
        *[f"No row was tried from these queries, so they are not shown to be safe: {unread}."] * bool(unread),
        f"Report: {done.report}",
    ]
    print("", *lines, sep="\n")
