"""The protocol for a policy whose probabilities can be read. It works on token ids throughout.

The experimental methods of credit ask such a policy. `models/live` implements it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, TypeAlias

from misstep.core import Trace

Ids: TypeAlias = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class TokenSpan:
    """Tokens whose probabilities are wanted, and those that come before them."""

    before: Ids
    tokens: Ids


@dataclass(frozen=True, slots=True)
class Logprobs:
    """Log-probabilities at temperature 1, one of each kind for every token of a span."""

    chosen: Sequence[float]
    second: Sequence[float]
    """Of the second likeliest token at that place."""


@dataclass(frozen=True, slots=True, kw_only=True)
class SampleRequest:
    """Tokens to go on from, and how to sample. The seed decides the draws, whatever the batch."""

    before: Ids
    max_tokens: int
    temperature: float = 0.0
    seed: int = 0


@dataclass(frozen=True, slots=True)
class Continuation:
    tokens: Ids
    """With the end of the turn, if the model came to one."""
    cut_off: bool


class TokenModel(Protocol):
    """A policy that takes batches of token ids. It raises `ModelError` on failure."""

    def prompt_ids(self, trace: Trace) -> Ids:
        """The earlier turns and the problem, up to where the completion begins."""

    def reply_ids(self, text: str, *, ended: bool) -> Ids:
        """A whole completion; if it `ended`, with the end of the turn."""

    def encode(self, text: str) -> Ids:
        """Text in the middle of a completion."""

    def decode(self, ids: Sequence[int], /) -> str:
        """A completion, without special tokens."""

    def logprobs(self, spans: Sequence[TokenSpan]) -> list[Logprobs]:
        """The log-probabilities of each span's tokens."""

    def sample(self, requests: Sequence[SampleRequest]) -> list[Continuation]:
        """A continuation for each request."""

    def logprob_jvp(self, spans: Sequence[TokenSpan], update: int) -> list[Sequence[float]]:
        """For each token the product g·Δθ, with g the gradient of its log-probability.

        Δθ is how far the weights have moved since they were first asked at the update before.
        """

    def log_ratios(self, spans: Sequence[TokenSpan]) -> list[Sequence[float]]:
        """For each token log π_φ − log π_ref. Both begin as the policy, and only φ learns."""

    def learn_outcomes(
        self,
        spans: Sequence[TokenSpan],
        right: Sequence[bool],
        counted: Sequence[Sequence[bool]],
        *,
        beta: float,
        rate: float,
    ) -> None:
        """One step of φ down the mean BCE(sigmoid(β·Σ log-ratios of `counted` tokens), right)."""
