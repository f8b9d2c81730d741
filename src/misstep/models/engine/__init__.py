"""Running a local transformers model, for hidden states or text, with no token computed twice."""

from misstep.models.engine.engine import Engine

__all__ = ["Engine"]
