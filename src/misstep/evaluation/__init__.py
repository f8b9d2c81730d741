"""Testing a reward: `evaluate`, `calibrate`, `audit` and `watch`, and `agreement` among labels."""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
