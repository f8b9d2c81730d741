"""The jobs that score files, filter scored rows and draft rubrics, with their configs."""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
