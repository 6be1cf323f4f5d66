"""A hospital's commands for its export: `site draft` and `site check`."""

import typer

app = typer.Typer()
