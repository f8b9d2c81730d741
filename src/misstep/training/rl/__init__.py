"""The `rl` job: a short reference loop for reinforcement learning on step rewards."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
