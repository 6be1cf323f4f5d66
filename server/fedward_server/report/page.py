"""Fills the report's template."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from fedward_server.results import Results
from fedward_shared.study import Study


def _axis_top(largest: float) -> float:
    """Return a round end for an axis of shares that has five even ticks."""
    return next((top for top in (0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.4, 0.5, 0.75) if top >= largest), 1.0)


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def render_report(study: Study, results: Results) -> str:
    environment = Environment(
        loader=PackageLoader("fedward_server.report", "."),
        autoescape=True,
        extensions=["jinja2.ext.do"],
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": _percent,
        "axis_top": _axis_top,
        "whole": "{:,}".format,
        "figure": "{:.3f}".format,
    }
    # The chosen model comes first, then the other federated ones, then the baselines.
    models = {results.chosen: results.models[results.chosen]} | results.models | results.baselines
    return environment.get_template("report.html.j2").render(study=study, results=results, models=models, zip=zip)
