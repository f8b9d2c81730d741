"""Step rewards in verl. See docs/reference/trainers.md. Only `plugin` imports verl itself."""

from misstep.integrations.verl.dense import DenseRewardManager
from misstep.integrations.verl.reward import compute_outcome, compute_score

__all__ = ["DenseRewardManager", "compute_outcome", "compute_score"]
