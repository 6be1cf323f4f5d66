"""A hospital's commands for taking part in a federation."""

import typer

app = typer.Typer()
