"""The `train` job, which trains a process reward model (PRM) on labelled traces."""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
