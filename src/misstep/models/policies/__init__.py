"""Policies, which write the next steps of a trace: a language model, or a Python function."""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
