"""Getting better answers: search guided by step scores, and selection among finished solutions."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
