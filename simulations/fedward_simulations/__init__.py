"""Many sites on one machine."""

import fedward_shared  # noqa: F401  (turns Flower's telemetry off before any module here imports Flower)
