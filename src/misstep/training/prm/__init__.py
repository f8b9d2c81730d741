"""The `train` job, which trains a process reward model (PRM) on labelled traces."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
