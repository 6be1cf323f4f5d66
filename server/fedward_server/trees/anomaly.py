"""An isolation forest's anomaly score as a further feature."""

from fedward_server.jobs import Job
from fedward_server.steps import Step
from fedward_shared.fitted import Fitted
from fedward_shared.views import Change


def grow_detector(job: Job) -> Step[tuple[Change, Fitted]]:
    """Return the change that adds the score to the cases, out of fold, and the detector for new cases."""
    raise NotImplementedError
