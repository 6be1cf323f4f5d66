"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

RunFolder = Annotated[Path, Option(metavar="RUN", help="The run folder to write.")]
ModelFolder = Annotated[Path, Argument(help="A model's folder, or a run folder for its chosen model.")]
SiteData = Annotated[Path, Argument(help="A table, a site folder, or a hospital's folder.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is at --out.")]
