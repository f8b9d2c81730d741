"""Reading and writing files, grading answers, and the runner of long jobs."""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
