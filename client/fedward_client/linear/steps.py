"""Site steps, and what a study allows of each."""

from fedward_client import design
from fedward_client.site import Steps

STEPS: Steps = {**design.STEPS}
CHECKS: Steps = {**design.CHECKS}
