"""Step credit inside TRL, verl and transformers. See docs/reference/trainers.md."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
