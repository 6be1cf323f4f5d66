"""The learner of each kind."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fedward_server.jobs import Job, Learner, Learners
from fedward_server.linear.logistic import fit_logistic
from fedward_server.linear.svm import fit_svm, settle_svm
from fedward_server.steps import Step, ask
from fedward_shared.linear.options import Logistic, Svm
from fedward_shared.models.fitted import Fitted, UseModel


def _journalled(fit: Callable[[str, Any, Job], Step[Fitted]], key: str, options: Any, job: Job) -> Step[Fitted]:
    """A fit takes few exchanges, so it is one round of the journal."""
    if finished := job.journal.read(key, UseModel):
        use = finished[0]
    else:
        use = UseModel(model=key, fitted=(yield from fit(key, options, job)))
        job.journal.write(key, 0, use)
    yield from ask(use)
    job.progress(key, 1, 1)
    return use.fitted


LEARNERS: Learners = {
    Logistic: Learner(lambda options, *_: options, partial(_journalled, fit_logistic)),
    Svm: Learner(settle_svm, partial(_journalled, fit_svm)),
}
