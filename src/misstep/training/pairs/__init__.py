"""Preference pairs from scored traces and search trees. See docs/reference/pairs.md."""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
