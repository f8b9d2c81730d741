"""The scorer of a search on every core, while one process drives the policy."""

import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial

from misstep.core.scored import ScoredTrace
from misstep.core.trace import Trace
from misstep.runs.spreading import SECONDS_ALONE, crew
from misstep.scorers.portable import Portable
from misstep.scorers.recipe import Recipe

Score = Callable[[Sequence[Trace]], list[ScoredTrace]]


@contextmanager
def scoring_on_cores(recipe: Recipe, workers: int) -> Iterator[Score]:
    """`recipe.score`, which moves to worker processes once it has been busy for a while."""
    busy = 0.0

    def score(traces: Sequence[Trace]) -> list[ScoredTrace]:
        nonlocal busy
        if busy < SECONDS_ALONE:
            started = time.monotonic()
            scored = recipe.score(traces)
            busy += time.monotonic() - started
            return scored
        hands, submit = hire()
        # A problem stays with one worker, which remembers the steps that it has checked.
        owners = [zlib.crc32(ascii(trace.id).encode()) % workers for trace in traces]
        shares: dict[int, list[Trace]] = {}
        for owner, trace in zip(owners, traces, strict=True):
            shares.setdefault(owner, []).append(trace)
        futures = {owner: submit(hands[owner], share) for owner, share in shares.items()}
        results = {owner: iter(future.result()) for owner, future in futures.items()}
        return [next(results[owner]) for owner in owners]

    with ExitStack() as stack:
        build = partial(_score_in_a_worker, Portable.of(recipe))
        hire = cache(lambda: stack.enter_context(crew(build, workers)))
        yield score


def _score_in_a_worker(recipe: Portable) -> Score:
    return recipe.build().score
