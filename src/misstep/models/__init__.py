"""Language models, reward models and sentence models, local or on a server, and policies.

Only the modules that run a local model import torch.
"""
