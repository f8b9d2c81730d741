"""Language models, reward models and sentence models, local or on a server, and policies.

Only the modules that run a local model import torch.
"""

from misstep.doors import front_door

__getattr__, __dir__, __all__ = front_door(__name__, __file__)
