"""Labels, preference pairs, training a reward model, and the reference RL loop."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
