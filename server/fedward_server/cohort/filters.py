"""Features that the study leaves out, by name or by how their values lie among the training patients."""

import numpy as np

from fedward_server.cohort.design import NOISE_MARGIN, correlations, make_design
from fedward_server.cohort.survey import Spread
from fedward_server.steps import Step
from fedward_shared.census import Census
from fedward_shared.design import MISSING
from fedward_shared.errors import FedwardError
from fedward_shared.study import Study
from fedward_shared.table import Feature


def filter_features(study: Study, census: Census, spreads: list[Spread]) -> Step[tuple[list[Spread], dict[str, str]]]:
    """Return the spreads that models train on, and why each feature that is left out is."""
    named = dict(zip(study.layout.features, spreads, strict=True))
    reasons = {
        name: why for name, feature in study.layout.features.items() if (why := _fault(study, feature, named[name]))
    }
    reasons |= dict.fromkeys(study.preparation.leave_out, "left out by the study")

    def kept() -> list[Spread]:
        return [spread.left_out() if name in reasons else spread for name, spread in named.items()]

    if len(reasons) == len(named):
        raise FedwardError("`preparation` leaves no feature to train on. Loosen its limits, or leave fewer out.")
    if study.preparation.max_correlation < 1:
        reasons |= yield from _correlated(study, census, kept())
    return kept(), reasons


def _fault(study: Study, feature: Feature, spread: Spread) -> str | None:
    """Under noise, a feature goes only if it is clearly beyond the limit, so that a limit of 0 keeps a complete one."""
    limits, margin = study.preparation, NOISE_MARGIN * (study.privacy == "guarded")
    gaps, measured = spread.levels[0], max(spread.levels[1:].sum(), 0)
    if limits.max_missing < 1 and gaps - margin > limits.max_missing * (gaps + measured):
        return f"missing in more than {100 * limits.max_missing:g}% of patients"
    values = (
        spread.levels[1:] if feature.categories else spread.cells.counts[spread.cells.ends - spread.cells.starts == 1]
    )
    if limits.max_commonest < 1 and values.max(initial=0) > limits.max_commonest * measured:
        return f"has one value in more than {100 * limits.max_commonest:g}% of the patients who have any"
    return None


def _correlated(study: Study, census: Census, spreads: list[Spread]) -> Step[dict[str, str]]:
    """Of numbers and two-valued categories that go together, the one that the study lists first stays."""
    design, names = (yield from make_design(study, census, spreads)), list(study.layout.features)
    design = design.take(design.levels != MISSING)
    design = design.take(np.bincount(design.sources)[design.sources] == 1)
    found, reasons, kept = (yield from correlations(census, design)), {}, np.zeros(design.width, np.bool_)
    for column, source in enumerate(design.sources):
        closest = np.argmax(np.abs(found[column]) * kept)
        if kept[closest] and abs(found[column, closest]) > study.preparation.max_correlation:
            reasons[names[source]] = f"correlates with {names[design.sources[closest]]} ({found[column, closest]:.2f})"
        else:
            kept[column] = True
    return reasons
