"""A command: flags from a job's config, a call to its function, and the result on the terminal."""

import inspect
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, ClassVar

import typer

from misstep.app.api.job_results import spelt_out
from misstep.app.api.jobs import JobFunction, help_text
from misstep.app.cli.terminal import BAD_ROWS, Terminal
from misstep.app.flags import as_flag
from misstep.core import ESCAPES, Config, Cost, Listener, Setting, settings_of, spelling, unescape
from misstep.data import reserving_stdout
from misstep.data.runner import is_standard_output

JSON = {"json": "Print JSON, not a table."}
"""Among the `switches` of a command that can print its result's `to_dict()`."""


class JobCommand(Listener):
    """One run of a command. A subclass names the job's function, and its docstring is the help."""

    function: ClassVar[JobFunction[Any]]
    switches: ClassVar[Mapping[str, str]] = {}
    """The help of each switch that only the command line has, by its name as a keyword."""
    flags: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """The spellings of settings that have more than their keyword's."""
    prints_rows: ClassVar[bool] = False
    """Whether the rows go to stdout when no output is named."""
    has_default_output: ClassVar[bool] = False
    """Whether it writes files even when no output is named."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        """`given` holds the flags that were typed, by keyword."""
        self.given = {"output": "-", **given} if self.prints_rows else dict(given)
        fields = settings_of(self.config_type()).values()
        outputs = [one.name for one in fields if one.option.role == "output"]
        to_stdout = {n: is_standard_output(Path(self.given[n])) for n in outputs if n in self.given}
        self.rows_on_stdout = to_stdout.get("output", False)
        self.saves = self.has_default_output or not all(to_stdout.values())
        self.terminal = self.make_terminal()

    @classmethod
    def config_type(cls) -> type[Config]:
        return cls.function.config

    def make_terminal(self) -> Terminal:
        has_data = self.rows_on_stdout or "json" in self.given
        return Terminal(stdout_has_data=has_data, writes_files=self.saves)

    def main(self) -> int:
        """Run the command, and return its exit status."""
        with self.terminal.guarding(), spelling(as_flag), warnings_on(self.terminal):
            settings = {key: one for key, one in self.given.items() if key not in self.switches}
            config = self.config_type()(**settings)
            with reserving_stdout():
                return self.call(config)

    def call(self, config: Any) -> int:
        result = self.function.run(config, self, self._present)
        return 0 if isinstance(result, Cost) else self.exit_status(result)

    def _present(self, result: Any) -> None:
        self.terminal.end_progress()
        if isinstance(result, Cost):
            self.show_estimate(result)
        else:
            self.show(result)

    def show_estimate(self, cost: Cost) -> None:
        self.terminal.say(
            f"Dry run: about {spelt_out(cost)}. Nothing was called or written."
            if cost.calls
            else "Dry run: 0 calls to a language model, and 0 tokens. Nothing was written."
        )

    def show(self, result: Any) -> None:
        if "json" in self.given:
            self.terminal.show_json(result.to_dict())
        for block in *(() if "json" in self.given else result._blocks()), *result._closing():
            (self.terminal.say if isinstance(block, str) else self.terminal.show)(block)

    def exit_status(self, result: Any) -> int:
        return BAD_ROWS if result.bad_rows else 0

    def warn(self, message: str) -> None:
        self.terminal.warn(message)

    def note(self, message: str) -> None:
        self.terminal.say(message)

    def advance(self, rows: int = 1) -> None:
        self.terminal.advance(rows)

    def status(self, text: str) -> None:
        self.terminal.show_progress(text)


def as_callback(command: type[JobCommand]) -> Callable[..., None]:
    """The function that Typer wants, with a parameter for each flag."""
    fields = settings_of(command.config_type())

    def callback(ctx: typer.Context, **values: Any) -> None:
        typed = (name for name in values if ctx.get_parameter_source(name).name != "DEFAULT")  # type: ignore[union-attr]
        given = {name: values[name] for name in typed}
        escaped = (name for name in given if name in fields and fields[name].option.escaped)
        raise typer.Exit(command(given | {name: unescape(given[name]) for name in escaped}).main())

    parameters = [
        inspect.Parameter("ctx", inspect.Parameter.KEYWORD_ONLY, annotation=typer.Context),
        *(_parameter(field, command.flags.get(name)) for name, field in fields.items()),
        *(
            _keyword(name, Annotated[bool, typer.Option(as_flag(name), help=text)], False)
            for name, text in command.switches.items()
        ),
    ]
    vars(callback)["__signature__"] = inspect.Signature(parameters)
    callback.__annotations__ = {one.name: one.annotation for one in parameters}
    callback.__doc__ = command.__doc__
    return callback


def flags_of(field: Setting, spellings: tuple[str, ...] | None) -> tuple[str, ...]:
    return spellings or (as_flag(field.name), *["--output"] * (field.name == "output"))


def _parameter(field: Setting, spellings: tuple[str, ...] | None) -> inspect.Parameter:
    option, default = field.option, field.default
    # Paths stay text until the config has seen whether they end in a slash.
    kind: Any = field.kind if field.kind in (int, float, bool) and not option.commas else str
    kind = list[kind] if field.is_list and not option.commas else kind
    shown: dict[str, Any] = {"metavar": option.metavar, "help": help_text(option, as_flag)}
    if option.positional:
        flag = typer.Argument(**shown)
    else:
        names = flags_of(field, spellings)
        flag = typer.Option(
            *names, **shown, min=option.min, max=option.max, rich_help_panel=option.group
        )
    if field.is_required:
        return _keyword(field.name, Annotated[kind, flag], inspect.Parameter.empty)
    if option.escaped and default:
        default = "".join(ESCAPES.get(character, character) for character in default)
    default = str(default) if isinstance(default, Path) else None if default == () else default
    return _keyword(field.name, Annotated[kind | None, flag], default)


def _keyword(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, annotation=annotation, default=default)


class _Warnings(logging.Handler):
    def __init__(self, terminal: Terminal) -> None:
        super().__init__(logging.WARNING)
        self._terminal = terminal

    def emit(self, record: logging.LogRecord) -> None:
        self._terminal.warn(record.getMessage())


@contextmanager
def warnings_on(terminal: Terminal) -> Iterator[None]:
    """Whatever a scorer's module has done to the root logger."""
    log, handler = logging.getLogger("misstep"), _Warnings(terminal)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
