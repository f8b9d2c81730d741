"""The `rl` job: a short reference loop for reinforcement learning on step rewards."""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
