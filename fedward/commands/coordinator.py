"""The coordinator's commands."""

import typer

app = typer.Typer()
