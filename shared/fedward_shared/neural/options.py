"""The options of these kinds."""

from fedward_shared.options import Options

KINDS: dict[str, type[Options]] = {}
