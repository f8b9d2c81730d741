"""The formats that Misstep writes, each with a format version."""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
