"""The command line, tables, reports, servers and the flywheel: they parse, call and render."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
