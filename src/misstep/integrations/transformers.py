"""A transformers model as the policy that some credit methods ask."""

from misstep.models import require_extra

require_extra()

from misstep.models.live import LivePolicy  # noqa: E402

__all__ = ["LivePolicy"]
