"""Policies, which write the next steps of a trace: a language model, or a Python function."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
