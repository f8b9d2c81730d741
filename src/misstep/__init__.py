"""Process rewards: a score and a reason for every step of a reasoning trace.

`__init__.pyi` lists the public names. Each is imported when it is first used.
"""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
