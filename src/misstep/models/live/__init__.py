"""A causal transformers model in memory as a `TokenModel`, while its weights may be changing."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
