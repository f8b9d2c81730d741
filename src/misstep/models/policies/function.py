"""`py:MODULE:NAME`: a function `(problem, steps) -> next step` as a policy."""

import random
import reprlib
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from misstep.core.contract import on_trace
from misstep.core.errors import BudgetError, ModelError, UsageError
from misstep.core.importing import find_member, import_module
from misstep.core.language import likely_tokens
from misstep.core.policy import Extension, Request, Stop
from misstep.core.spending import Cost, current_meter
from misstep.formats.values import to_plain
from misstep.tasks.extraction import has_boxed_answer
from misstep.text.thinking import added_replies

MOST_CHARS = 20_000_000
"""In a trace. It stands in for a model's context, so that huge steps cannot fill the memory."""
_TRIES_WHEN_EMPTY = 3


class FunctionPolicy:
    """It gets only the kept steps, never feedback. Its tokens are estimated from its text."""

    batch_size = 256  # for the scorer's sake
    takes_batches = False

    def __init__(self, function: Callable[[str, list[str]], object], name: str) -> None:
        self._function, self._name = function, name

    def extend(self, requests: Sequence[Request]) -> list[Extension]:
        return [self._extend(request) for request in requests]

    def likely_cost(self, request: Request, step_tokens: int) -> Cost:
        return Cost(request.steps, 0, request.steps * step_tokens)

    def _extend(self, request: Request) -> Extension:
        _seed_globally(request.seed)
        kept, tokens = [step.text for step in request.trace.steps], 0
        new: list[str] = []
        room = MOST_CHARS - sum(map(len, kept))
        while len(new) < request.steps:
            step = self._next_step(request, [*kept, *new])
            if not step:
                return Extension(steps=tuple(new), tokens=tokens, stop=Stop.EMPTY)
            length = likely_tokens(step)
            if request.max_tokens is not None and tokens + length > request.max_tokens:
                _charge(request.max_tokens - tokens)
                return Extension(steps=tuple(new), tokens=request.max_tokens, stop=Stop.TOKENS)
            _charge(length)
            tokens, room = tokens + length, room - len(step)
            if room < 0:
                return Extension(steps=tuple(new), tokens=tokens, stop=Stop.CONTEXT)
            new.append(step)
            if has_boxed_answer(step) and has_boxed_answer(added_replies(request.trace, new)[-1]):
                return Extension(steps=tuple(new), tokens=tokens, finished=True)
        return Extension(steps=tuple(new), tokens=tokens)

    def _next_step(self, request: Request, steps: list[str]) -> str:
        where = on_trace(request.trace)
        for _ in range(_TRIES_WHEN_EMPTY):
            with _blaming(self._name, where):
                step = self._function(request.trace.problem, list(steps))
            if not isinstance(step, str):
                raise ModelError(
                    f"policy {self._name} gave {reprlib.repr(step)}{where}; "
                    "it must give the next step as text"
                )
            if step.strip():
                return str(to_plain(step))
        return ""


def import_policy(spec: str, folder: Path = Path()) -> tuple[FunctionPolicy, Path | None]:
    """The policy that `py:MODULE:NAME` names, and the module's file."""
    module_name, _, name = spec.removeprefix("py:").rpartition(":")
    if not (module_name and name):
        raise UsageError(f"policy {spec}: write a function as py:MODULE:NAME")
    with _blaming(spec, " to load"):
        module = import_module(module_name, folder)
    function, file = find_member(module, module_name, name, folder, f"policy {spec}")
    if not callable(function):
        raise UsageError(f"policy {spec} must be a function (problem, steps) -> next step")
    return FunctionPolicy(function, spec), file


def _charge(tokens: int) -> None:
    meter = current_meter()
    if tokens > meter.tokens_left:
        raise BudgetError(
            f"stopped at the --budget of {meter.budget:,} tokens: {meter.spent.tokens:,} are "
            f"spent, and the next step has {tokens:,}"
        )
    meter.spent += Cost(1, 0, tokens)


def _seed_globally(seed: int) -> None:
    """The function takes no seed, so this is how `--seed` and `--resume` reach it."""
    random.seed(seed)
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(seed)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


@contextmanager
def _blaming(name: str, doing: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        cause = f"{type(error).__name__}: {error}".removesuffix(": ")
        raise ModelError(f"policy {name} failed{doing}: {cause}") from error
