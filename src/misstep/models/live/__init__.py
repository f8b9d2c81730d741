"""A causal transformers model in memory as a `TokenModel`, while its weights may be changing."""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
