"""A hospital's commands for using a model."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from fedward import bedside
from fedward.commands.options import ModelFolder, Overwrite, SiteData

app = typer.Typer()


@app.command()
def worklist(
    model: ModelFolder,
    data: SiteData,
    at: Annotated[str | None, Option(metavar="TIME", help="Such as '2024-03-01 06:00'. By default, now.")] = None,
    sample: Annotated[int | None, Option(metavar="N", help="List so many patients, drawn at random.")] = None,
    out: Annotated[
        Path | None, Option(metavar="PLACE", help="A folder, or FILE.html or FILE.csv for those two files.")
    ] = None,
    stale_hours: Annotated[
        float, Option(metavar="HOURS", help="Warn if the newest record is older.")
    ] = bedside.STALE_HOURS,
    overwrite: Overwrite = False,
) -> None:
    """Rank the patients who are eligible now, as a page and a CSV file."""
    made = bedside.worklist(model, data, at=at, sample=sample, out=out, stale_hours=stale_hours, overwrite=overwrite)
    print(f"Wrote {made.patients:,} patients to {made.page} and {made.sheet}.")
