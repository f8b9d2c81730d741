"""`misstep flywheel`."""

from pathlib import Path
from typing import Annotated

import typer

from misstep.app.cli import options
from misstep.app.cli.budget import accounting, say_likely, say_spent
from misstep.app.cli.terminal import Terminal
from misstep.app.flywheel.listener import Listener
from misstep.core.printable import counted

# fmt: off
_Recipe = Annotated[Path, typer.Argument(
    metavar="RECIPE.toml", help="A recipe with the tables flywheel, search, label, train and rl.")]
_Out = Annotated[Path | None, typer.Option(
    "-o", "--output", metavar="DIR", help="The folder for all rounds. By default RECIPE-run.")]
_Resume = Annotated[bool, typer.Option(
    "--resume", help="Go on from the stage at which the folder stopped, or add rounds.")]
_Limit = Annotated[int | None, typer.Option(
    metavar="N", min=1, help="Take only the first N problems, and the first N held-out ones.")]
# fmt: on


def flywheel(
    recipe: _Recipe,
    out: _Out = None,
    resume: _Resume = False,
    limit: _Limit = None,
    dry_run: options.DryRun = False,
    budget: options.Budget = None,
    run_code: options.RunCode = False,
) -> None:
    """Run rounds of search, labelling, training a PRM, improving the policy and evaluating.

    Example: misstep flywheel recipe.toml -o run
    """
    terminal = Terminal(writes_files=True)
    with terminal.guarding(), accounting(budget) as meter:
        from misstep.app.flywheel.cost import likely_cost
        from misstep.app.flywheel.job import prepare

        out = out or Path(f"{recipe.stem}-run")
        job = prepare(recipe, out, resume=resume, limit=limit, run_code=run_code)
        if withheld := job.cast.problems.withheld:
            terminal.warn(f"Not trained on: {counted(withheld, 'problem')} also in rl.held_out")
        if dry_run:
            say_likely(terminal, likely_cost(job.cast))
            return
        lines = job.run(_Display(terminal))
        terminal.end_progress()
        for line in "", *lines, "":
            terminal.say(line)
        say_spent(terminal, meter)
        folder, last = job.cast.folder, job.cast.recipe.flywheel.rounds
        terminal.say(f"Wrote {folder.policy(last)}, {folder.prm(last)} and {folder.results}")


class _Display(Listener):
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal

    def note(self, message: str) -> None:
        self._terminal.say(message)

    def warn(self, message: str) -> None:
        self._terminal.warn(message)

    def working(self, status: str) -> None:
        self._terminal.show_progress(status)
