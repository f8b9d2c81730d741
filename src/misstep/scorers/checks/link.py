"""Two neighbouring sides of a statement, both of which were read."""

from dataclasses import dataclass

from misstep.core.maths.nodes import Node, Side
from misstep.scorers.checks.findings import Span


@dataclass(frozen=True, slots=True, kw_only=True)
class ChainLink:
    left: Node
    relation: str
    right: Node
    left_side: Side
    right_side: Side
    span: Span
    is_first: bool
    is_last: bool
    verb: str
    """How the relation was put, if in words."""
