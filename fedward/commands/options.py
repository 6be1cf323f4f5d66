"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

RunFolder = Annotated[Path, Option(metavar="RUN", help="The run folder to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is at --out.")]
