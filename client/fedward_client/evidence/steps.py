"""Site steps, and what a study allows of each."""

from fedward_client.site import Steps

STEPS: Steps = {}
CHECKS: Steps = {}
