"""What calls to language models cost, and the cap on it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from misstep.core.failures import VerdictCounts


@dataclass(frozen=True, slots=True)
class Cost:
    calls: int = 0
    """How many completions."""
    prompt_tokens: int = 0
    generated_tokens: int = 0

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.generated_tokens

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.calls + other.calls,
            self.prompt_tokens + other.prompt_tokens,
            self.generated_tokens + other.generated_tokens,
        )

    def times(self, count: float) -> "Cost":
        counts = (self.calls, self.prompt_tokens, self.generated_tokens)
        return Cost(*(round(each * count) for each in counts))


@dataclass(slots=True)
class Meter:
    """One run's account, which every model that the run calls is charged to."""

    budget: int | None = None
    """The most tokens, read and generated."""
    spent: Cost = field(default_factory=Cost)
    cached_calls: int = 0
    asked_again: int = 0
    """Judges' completions that could not be read, and were asked for again."""
    unreadable: int = 0
    """Questions to a judge that got no readable completion in the end."""
    escalation: Counter[str] = field(default_factory=Counter)
    """How much a costly scorer was asked, and spared."""
    ensemble: Counter[str] = field(default_factory=Counter)
    """The `steps` that an ensemble scored, and those `disputed` among its parts."""
    verdicts: VerdictCounts = field(default_factory=VerdictCounts)

    @property
    def tokens_left(self) -> float:
        return float("inf") if self.budget is None else self.budget - self.spent.tokens


_current: ContextVar[Meter] = ContextVar("meter")


@contextmanager
def metering(budget: int | None = None) -> Iterator[Meter]:
    """A new current meter. Models are nested and kept between runs, so they find it themselves."""
    meter = Meter(budget)
    token = _current.set(meter)
    try:
        yield meter
    finally:
        _current.reset(token)


def current_meter() -> Meter:
    """The calling thread's meter, or outside `metering` one that nobody reads."""
    return _current.get(None) or Meter()
