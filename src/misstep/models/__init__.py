"""Language models, reward models and sentence models, local or on a server, and policies.

Only the modules that run a local model import torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
