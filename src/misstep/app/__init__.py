"""The command line, tables, reports, servers and the flywheel: they parse, call and render."""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
