"""The protocol of a policy, which is whatever writes the next steps of a trace."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Protocol, Self

from misstep.core.budget import Cost
from misstep.core.trace import Trace


class Stop(StrEnum):
    """Why a trace that is not finished goes no further."""

    TOKENS = "tokens"
    """The problem's budget is spent."""
    STEPS = "steps"
    CONTEXT = "context"
    CUT_OFF = "cut_off"
    """A completion reached the policy's limit on its length."""
    EMPTY = "empty"
    REFUSED = "refused"
    PRUNED = "pruned"


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """A trace that the policy is asked to extend."""

    trace: Trace
    seed: int
    steps: int = 1
    """The most steps to add."""
    max_tokens: int | None = None
    """What is left of a budget. The policy's own limits hold as well."""
    feedback: str = ""
    """What was wrong with earlier tries at the next step."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Extension:
    """The steps that a policy added, and the tokens that they cost.

    With no steps and `finished`, the trace turned out to be complete as it was.
    """

    steps: tuple[str, ...]
    tokens: int
    finished: bool = False
    stop: Stop | None = None
    refusal: str = ""
    """The server's own words, where it refused."""


class Policy(Protocol):
    """Gives one extension for each of a batch of requests. It raises `ModelError` on failure."""

    @property
    def batch_size(self) -> int:
        """About how many requests to gather for a call."""

    @property
    def takes_batches(self) -> bool:
        """False if requests are answered one by one, so that a failure need not spoil the rest."""

    def extend(self, requests: Sequence[Request]) -> list[Extension]: ...

    def likely_cost(self, request: Request, step_tokens: int) -> Cost:
        """The cost of a request, if it adds all its steps and each has `step_tokens`."""


class Descendant:
    """A mixin for a tree's node that knows its parent. The root holds nothing of its own."""

    __slots__ = ()
    parent: Self | None

    def upwards(self) -> Iterator[Self]:
        """This node and its ancestors, without the root."""
        node = self
        while node.parent is not None:
            yield node
            node = node.parent

    def path(self) -> list[Self]:
        return list(self.upwards())[::-1]
