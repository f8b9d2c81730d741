"""The jobs that score files, filter scored rows and draft rubrics, with their configs."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
