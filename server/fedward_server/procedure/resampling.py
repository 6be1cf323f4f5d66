"""How well the whole procedure does on patients, or at a hospital, that it has not seen."""

from collections.abc import Sequence
from itertools import count
from typing import Any

from fedward_server.cohort.census import take_census
from fedward_server.evidence.examination import examine_briefly
from fedward_server.evidence.folds import FoldTest, examine_fold
from fedward_server.jobs import views_at_once
from fedward_server.journal import Journal
from fedward_server.procedure.division import Division, train_division
from fedward_server.procedure.folds import over_folds
from fedward_server.procedure.metrics import score
from fedward_server.results import Examined, Progress
from fedward_server.steps import Step, each, together, within
from fedward_shared.census import Census
from fedward_shared.errors import FedwardError, Problems
from fedward_shared.study import Study
from fedward_shared.views import Fold, Folds, HeldOut


def _quiet(*_: object) -> None: ...


def cross_validate(
    study: Study, development: Census, journal: Journal, progress: Progress
) -> Step[list[tuple[dict[str, float], Examined]]]:
    """Return, for each repeat, the study's metric and the figures of the out-of-fold risks."""
    folds, repeats, names = study.validation.folds, study.validation.repeats, list(study.to_train)
    at_once, finished = views_at_once(study, development), count(1)

    def repeat(change: Folds) -> Step[tuple[dict[str, float], Examined]]:
        tests: dict[int, FoldTest] = {}

        def train_fold(fold: Fold) -> Step[None]:
            own = journal.within(change.name).within(fold.name)
            steps: list[Step[Any]] = [
                take_census(study, "test"),
                train_division(fold.applied(study), own, _quiet, False),
            ]
            tests[fold.number] = yield from examine_fold(names, study, (yield from together(steps))[0])
            progress("Folds", next(finished), folds * repeats)

        yield from over_folds(study, train_fold, names, at_once)
        census = yield from take_census(study, "test")
        examined = yield from examine_briefly(study, names, census, not change.repeat, [tests[i] for i in range(folds)])
        if study.validation.metric == "auroc":
            return {name: figures.auroc or 0.5 for name, figures in examined.test.items()}, examined
        return (yield from each({name: score(name, study, census) for name in names})), examined

    changes = [Folds(repeat=number) for number in range(repeats * bool(folds))]
    return (yield from together((within(c, repeat(c)) for c in changes), max(1, at_once // max(folds, 1))))


def leave_sites_out(
    study: Study, development: Census, sites: Sequence[str], journal: Journal, progress: Progress
) -> Step[dict[str, tuple[Division, Examined]]]:
    """Return, for each site, the models that never saw it, and their figures on all its patients."""
    if not study.validation.leave_site_out:
        return {}
    if len(sites) < 2:
        raise FedwardError("validation.leave_site_out needs two sites or more. Add a site, or turn it off.")
    finished = count(1)

    def without(change: HeldOut) -> Step[tuple[Division, Examined]]:
        own = change.applied(study)
        with Problems.raised_at(f"With {change.site} held out"):
            census = yield from take_census(own, "test", "Leave the site out, or turn validation.leave_site_out off.")
            division = yield from train_division(own, journal.within(change.name), _quiet, final=False)
        progress("Sites held out", next(finished), len(sites))
        return division, (yield from examine_briefly(own, list(own.models), census, first=False))

    steps = {site: within(HeldOut(site=site), without(HeldOut(site=site))) for site in sites}
    return (yield from each(steps, views_at_once(study, development)))
