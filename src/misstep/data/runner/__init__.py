"""The one runner of long jobs: streaming, resuming, worker processes and Ray."""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
