"""Labels, preference pairs, training a reward model, and the reference RL loop."""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
