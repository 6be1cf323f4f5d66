"""The options of models that stay at their site."""

from fedward_shared.options import Options

KINDS: dict[str, type[Options]] = {}
