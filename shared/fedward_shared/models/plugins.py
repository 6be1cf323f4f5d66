"""Model kinds from other packages. Only what is installed here is ever imported."""

from functools import cache


@cache
def load_plugins() -> None:
    """Import every module that a package names under `fedward.kinds`. Each calls `fedward.add_kind`."""
    from importlib.metadata import entry_points

    for entry in entry_points(group="fedward.kinds"):
        entry.load()
