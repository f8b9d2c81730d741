"""What a row's columns mean: which hold the problem, the steps, the labels and the answer."""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
