"""A transformers model as the policy that some credit methods ask."""

from misstep.models.live import LivePolicy

__all__ = ["LivePolicy"]
