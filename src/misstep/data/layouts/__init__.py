"""What a row's columns mean: which hold the problem, the steps, the labels and the answer."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
