"""Finding a reply's final answer, and grading it against the reference."""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
