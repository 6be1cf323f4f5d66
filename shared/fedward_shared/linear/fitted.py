"""The trained models."""

from fedward_shared import design  # noqa: F401
