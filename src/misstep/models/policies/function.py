"""A Python function `(problem, steps) -> next step` as a policy."""

import hashlib
import json
import random
import reprlib
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from misstep.core import (
    BudgetError,
    Cost,
    Extension,
    ModelError,
    OutputError,
    Policy,
    Request,
    Stop,
    UsageError,
    current_meter,
    find_member,
    import_module,
    likely_tokens,
    on_trace,
    setting,
)
from misstep.core.text import added_replies
from misstep.data import to_plain
from misstep.data.answers import has_boxed_answer

MAX_CHARS = 20_000_000
"""The longest trace. It stands in for a model's context, so that steps cannot fill the memory."""
_TRIES_WHEN_EMPTY = 3
_FILE = "extensions.jsonl"


class FunctionPolicy:
    """A `Policy` that calls a function for each step, and estimates its tokens from the text.

    The function gets only the steps so far, never feedback.
    """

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
        room = MAX_CHARS - sum(map(len, kept))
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
            f"stopped at the {setting('budget')} of {meter.budget:,} tokens: "
            f"{meter.spent.tokens:,} are spent, and the next step has {tokens:,}"
        )
    meter.spent += Cost(1, 0, tokens)


@contextmanager
def restoring_global_rngs() -> Iterator[None]:
    """Give the caller back the global generators that a function policy seeds in the block."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        if numpy_random := sys.modules.get("numpy.random"):
            stack.callback(numpy_random.set_state, numpy_random.get_state())
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
        yield


def _seed_globally(seed: int) -> None:
    """Seed the global generators. The function takes no seed, so only this makes it repeat."""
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


class KeptPolicy:
    """A function policy whose extensions are kept on disk, as a model's cache keeps its own.

    Each extension of an earlier run is used once, in place of the call that it came from.
    """

    takes_batches = False

    def __init__(self, policy: Policy, identity: object, folder: Path) -> None:
        """`identity` is JSON that names all that decides an extension, apart from the request."""
        self._policy, self._identity, self._path = policy, identity, folder / _FILE
        self._earlier: dict[str, Extension] | None = None
        self.batch_size = policy.batch_size

    def likely_cost(self, request: Request, step_tokens: int) -> Cost:
        return self._policy.likely_cost(request, step_tokens)

    def extend(self, requests: Sequence[Request]) -> list[Extension]:
        try:
            if self._earlier is None:
                self._earlier = self._read()
            self._path.parent.mkdir(exist_ok=True)
            extensions = []
            with self._path.open("ab", buffering=0) as file:
                for request in requests:
                    if found := self._earlier.pop(key := self._key(request), None):
                        current_meter().cached_calls += len(found.steps)
                    else:
                        [found] = self._policy.extend([request])
                        # The line break comes first, to close a line that a kill has torn.
                        file.write(f"\n{json.dumps([key, asdict(found)])}".encode())
                    extensions.append(found)
        except OSError as error:
            raise OutputError(f"cannot write {self._path}: {error.strerror or error}") from error
        return extensions

    def _key(self, request: Request) -> str:
        steps = [step.text for step in request.trace.steps]
        asked = [request.trace.problem, steps, request.seed, request.steps, request.max_tokens]
        return hashlib.sha256(json.dumps([self._identity, *asked]).encode()).hexdigest()

    def _read(self) -> dict[str, Extension]:
        found = {}
        for line in self._path.read_bytes().splitlines() if self._path.exists() else ():
            with suppress(ValueError, TypeError, KeyError):  # a damaged line is asked for again
                key, fields = json.loads(line)
                stop = fields["stop"] and Stop(fields["stop"])
                found[key] = Extension(**fields | {"steps": tuple(fields["steps"]), "stop": stop})
        return found
