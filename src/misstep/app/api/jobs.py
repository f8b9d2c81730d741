"""The one way in which a job is run, and what it shows to a Python program meanwhile."""

import inspect
import logging
import os
import re
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import update_wrapper
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Literal, Protocol, Self, TypeVar, cast, overload

from misstep.app.api.job_results import JobResult, RowsResult, spent_lines
from misstep.core import (
    Cost,
    JobConfig,
    Listener,
    Meter,
    Option,
    OutputError,
    Setting,
    Spelling,
    UsageError,
    as_keyword,
    counted,
    metering,
    printable,
    settings_of,
)
from misstep.data import claimed
from misstep.data.runner import is_standard_output, is_stream

AFTER_SECONDS = 1.0
_EVERY_SECONDS = 0.25
_MAX_WARNINGS = 20
_MESSAGE_WIDTH = 2_000
_log = logging.getLogger("misstep")


class PythonListener(Listener):
    """A context manager, whose end closes the line of progress."""

    keeps_rows = True

    def __init__(self, progress: bool | None) -> None:
        """By default no progress is shown in a log, where each redraw would stay."""
        if progress is None:
            progress = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self.kept: list[Mapping[str, Any]] = []
        self._shows, self._started = progress, time.monotonic()
        self._due = self._started + AFTER_SECONDS
        self._done = self._warnings = self._width = 0
        self._status: str | None = None

    def warn(self, message: str) -> None:
        self._warnings += 1
        if self._warnings <= _MAX_WARNINGS:
            self._end_line()
            _log.warning("%s", printable(message, _MESSAGE_WIDTH))

    def note(self, message: str) -> None:
        _log.info("%s", message)
        if self._shows:
            self._end_line()
            print(printable(message), file=sys.stderr)

    def advance(self, rows: int = 1) -> None:
        self._done += rows
        self._status = None
        self._draw_if_due()

    def status(self, text: str) -> None:
        self._status = printable(text)
        self._draw_if_due()

    def keep(self, rows: Iterable[Mapping[str, Any]]) -> None:
        self.kept += rows

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._end_line()
        if (untold := self._warnings - _MAX_WARNINGS) > 0:
            _log.warning("... and %s", counted(untold, "more warning"))

    def _draw_if_due(self) -> None:
        if self._shows and (now := time.monotonic()) >= self._due:
            self._due = now + _EVERY_SECONDS
            self._draw("")

    def _end_line(self) -> None:
        if self._width:
            self._draw("\n")
            self._width = 0

    def _draw(self, end: str) -> None:
        seconds = max(time.monotonic() - self._started, 1e-9)
        line = self._status or (
            f"{counted(self._done, 'row')} in {seconds:,.0f} s "
            f"({self._done / seconds:,.0f} a second)"
        )
        self._width = max(self._width, len(line))
        print(f"\r{line:<{self._width}}", end=end, file=sys.stderr, flush=True)


_Result = TypeVar("_Result", bound=JobResult, covariant=True)
_MENTION = re.compile(r"\{(\w+)(?:=([^}]*))?\}")
_PROGRESS = "Whether long work is shown on stderr. By default, in a terminal or a notebook."
_ROWS = "Paths, rows, a pandas frame, a Hugging Face dataset, or another job's result."


class JobFunction(Protocol[_Result]):
    """A job's public function. Its keywords are the fields of `config`, and `progress`."""

    config: type[JobConfig]

    @overload
    def __call__(self, *inputs: Any, dry_run: Literal[True], **settings: Any) -> Cost: ...
    @overload
    def __call__(self, *inputs: Any, **settings: Any) -> _Result: ...

    def run(
        self, config: JobConfig, listener: Listener, show: Callable[[Any], None] = ...
    ) -> _Result | Cost:
        """The job of a config that is made already. `show` gets the result or the estimate."""


def job_function(
    config_type: type[JobConfig],
) -> Callable[[Callable[[Any], _Result]], JobFunction[_Result]]:
    """Make a job's public function from one that runs the built job and gives its result."""
    settings = settings_of(config_type)
    positional = [name for name, one in settings.items() if one.option.positional]

    def decorate(finish: Callable[[Any], _Result]) -> JobFunction[_Result]:
        def run(
            config: JobConfig, listener: Listener, show: Callable[[Any], None] = lambda _: None
        ) -> _Result | Cost:
            with holding_outputs(config), accounting(getattr(config, "budget", None)) as meter:
                job = config.build(listener)
                if getattr(config, "dry_run", False):
                    show(cost := cast(Cost, job.estimate()))
                    return cost
                result = finish(job)
                result = replace(result, spent=meter.spent, _usage=tuple(spent_lines(meter)))
                show(result)  # before a scorer that gave no verdict fails the run
                return result

        def function(*inputs: Any, progress: bool | None = None, **given: Any) -> Any:
            from misstep.app.api.rows import InputFiles

            if len(inputs) > len(positional) or given.keys() & positional[: len(inputs)]:
                raise UsageError(
                    f"{finish.__name__} takes {', '.join(positional)} first, and keywords after "
                    "that; several inputs go in a list"
                )
            given |= zip(positional, inputs, strict=False)
            with TemporaryDirectory(prefix="misstep-") as folder:
                files = InputFiles(Path(folder))
                for name, value in given.items():
                    if value is not None and name in settings and _is_input(settings[name]):
                        given[name] = files.paths(value, settings[name])
                config = config_type(**given)
                _check_output_folders(config)
                files.fill()
                with PythonListener(progress) as listener:
                    result = run(config, listener)
            if isinstance(result, RowsResult) and result.output is None:
                return replace(result, _kept=listener.kept)
            return result

        update_wrapper(function, finish, ("__module__", "__name__", "__qualname__"), ())
        describe(function, config_type, finish.__doc__ or "", positional)
        vars(function).update(config=config_type, run=run)
        return cast(JobFunction[_Result], function)

    return decorate


def _is_input(field: Setting) -> bool:
    return field.option.role == "input"


def _check_output_folders(config: JobConfig) -> None:
    """Refuse a file in a missing folder now, before rows that are made as they are read."""
    for field in settings_of(type(config)).values():
        out = field.option.is_output_file and getattr(config, field.name)
        if out and not Path(out).parent.is_dir():
            raise OutputError(f"cannot write {out}: the folder {Path(out).parent} does not exist")


@contextmanager
def holding_outputs(config: JobConfig) -> Iterator[None]:
    """Sole use of each output. One that is named twice or out of reach is the job's to refuse."""
    outputs: dict[str, Path] = {}
    for path in () if getattr(config, "dry_run", False) else config.outputs():
        with suppress(OutputError):
            if not (is_standard_output(path) or is_stream(path)):
                outputs[os.path.realpath(path)] = path
    with ExitStack() as stack:
        for path in outputs.values():
            stack.enter_context(claimed(path))
        yield


@contextmanager
def accounting(budget: int | None) -> Iterator[Meter]:
    """`metering` for a job, which fails in the end if one of its scorers gave no verdict.

    If the job itself fails, its error still says what was spent.
    """
    with metering(budget) as meter:
        try:
            yield meter
        except BaseException as error:
            silent = meter.verdicts.without_verdict()
            causes = meter.verdicts.cause_lines(silent) if silent else ()
            for line in (*spent_lines(meter), *causes):
                error.add_note(line)
            raise
        meter.verdicts.require_verdicts()


def help_text(option: Option, spell: Spelling) -> str:
    """An option's help, with the settings that it mentions spelt for one interface."""
    return _MENTION.sub(lambda found: spell(found[1], found[2]), option.help)


def describe(
    function: Callable[..., Any],
    config_type: type[JobConfig],
    summary: str,
    positional: Sequence[str],
) -> None:
    """Give a function the signature and the docstring that `help()` and notebooks show."""
    parameter, fields = inspect.Parameter, settings_of(config_type).values()
    parameters = [
        parameter(
            one.name,
            parameter.POSITIONAL_OR_KEYWORD if one.name in positional else parameter.KEYWORD_ONLY,
            default=parameter.empty if one.is_required else one.default,
        )
        for one in sorted(fields, key=lambda one: one.name not in positional)
    ]
    parameters.append(parameter("progress", parameter.KEYWORD_ONLY, default=None))
    vars(function)["__signature__"] = inspect.Signature(parameters)
    texts = {
        one.name: _ROWS
        if _is_input(one) and one.option.positional
        else help_text(one.option, as_keyword)
        for one in fields
    }
    lines = (f"{name}: {text}" for name, text in {**texts, "progress": _PROGRESS}.items())
    arguments = textwrap.indent("\n".join(lines), "    ")
    function.__doc__ = f"{inspect.cleandoc(summary)}\n\nArgs:\n{arguments}"
