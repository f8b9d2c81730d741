"""The methods that make step labels, and the layouts in which the labels are written."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
