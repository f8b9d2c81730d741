"""Step credit inside TRL, verl and transformers. See docs/reference/trainers.md."""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
