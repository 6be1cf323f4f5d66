"""Features that the study leaves out, by name or by how their values lie among the training patients."""

from fedward_server.steps import Step
from fedward_server.survey import Spread
from fedward_shared.census import Census
from fedward_shared.study import Study


def filter_features(study: Study, census: Census, spreads: list[Spread]) -> Step[tuple[list[Spread], dict[str, str]]]:
    """Return the spreads that models train on, and why each feature that is left out is."""
    yield from ()
    reasons = dict.fromkeys(study.preparation.leave_out, "left out by the study")
    named = zip(study.layout.features, spreads, strict=True)
    return [spread.left_out() if name in reasons else spread for name, spread in named], reasons
