"""The command that invents hospitals."""

import typer

app = typer.Typer()
