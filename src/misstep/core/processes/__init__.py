"""Other processes: workers for jobs, calls that can be killed, and the sandbox."""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
