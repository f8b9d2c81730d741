"""Preference pairs from scored traces and search trees. See docs/reference/pairs.md."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
