"""Finding formulas, boxes and thinking in text, and splitting text into steps."""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
