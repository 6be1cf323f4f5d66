"""What all of Fedward's pages share. Each is one HTML file that needs no network."""

from fedward_shared.pages.axes import Axis
from fedward_shared.pages.rendering import render

__all__ = ["Axis", "render"]
