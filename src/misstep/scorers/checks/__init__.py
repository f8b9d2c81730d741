"""The checks: programs that refute a step, and abstain wherever its text leaves room for doubt."""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
