"""The methods that make step labels, and the layouts in which the labels are written."""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
