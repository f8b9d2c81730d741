"""One Python process in the sandbox, which keeps its state from cell to cell."""

import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.resources import files

from pydantic import BaseModel, ValidationError

from misstep.core.errors import ScorerError
from misstep.core.processes.sandbox import Dialogue, Extras, Limits, Outcome, Sandbox, Stopped

LIMITS = Limits(cpu_seconds=10, wall_seconds=60, output_bytes=1_000_000)
TESTS = "<tests>"


class Raised(BaseModel):
    kind: str
    message: str
    frames: list[tuple[str, int]]
    """The cells and lines on the way to it, outermost first."""
    lack: str
    """What the sandbox did not give, if that was the cause."""
    name: str
    """The name or module that was not found."""

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}".removesuffix(": ")


class CellResult(BaseModel):
    output: str
    warnings: str
    printed: dict[int, str]
    values: list[str] = []
    error: Raised | None = None


class Interpreter:
    def __init__(self, dialogue: Dialogue) -> None:
        self._dialogue = dialogue

    def run(
        self, name: str, source: str, *, watch: Sequence[int] = (), shows_value: bool = False
    ) -> CellResult:
        """Raises `Stopped` if the process ends or passes a limit."""
        word = secrets.token_hex(16)
        request = {"name": name, "source": source, "watch": watch, "shows_value": shows_value}
        reply = self._dialogue.ask(json.dumps({**request, "word": word}) + "\n", f"{word}.")
        output, _, answer = reply.partition(word)
        try:
            return CellResult.model_validate({**json.loads(answer), "output": output})
        except (ValidationError, ValueError, TypeError):
            raise Stopped(Outcome(output, 1)) from None


@cache
def _harness() -> str:
    return files(__package__).joinpath("harness.py").read_text(encoding="utf-8")


@contextmanager
def start_interpreter(sandbox: Sandbox, limits: Limits) -> Iterator[Interpreter]:
    command, extras = [sandbox.python, "-c", _harness()], Extras((), {"MPLBACKEND": "agg"})
    with sandbox.talk(command, limits=limits, extras=extras) as dialogue:
        interpreter = Interpreter(dialogue)
        try:
            interpreter.run("<start>", "")
        except Stopped as stop:
            cause = stop.outcome.output[-300:].strip() or "it gave no output"
            raise ScorerError(f"Python does not start in the sandbox: {cause}") from None
        yield interpreter
