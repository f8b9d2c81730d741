"""The checks: programs that refute a step, and abstain wherever its text leaves room for doubt."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
