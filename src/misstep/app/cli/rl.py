"""`misstep rl`."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from misstep.app.cli import options
from misstep.app.cli.budget import accounting, say_spent
from misstep.app.cli.terminal import Terminal
from misstep.core.printable import counted


def rl(
    recipe: Annotated[
        Path, typer.Argument(metavar="RECIPE.toml", help="A recipe with an rl table.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            "-o",
            "--output",
            metavar="DIR",
            help="The folder for logs, curves, checkpoint and model. By default RECIPE-run.",
        ),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the folder's checkpoint.")
    ] = False,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Check the recipe and say how much it would sample."),
    ] = False,
    budget: options.Budget = None,
    run_code: options.RunCode = False,
) -> None:
    """Train a causal model on step rewards, by GRPO, REINFORCE or PPO.

    A short loop for one machine, to learn from and to experiment with.

    Example: misstep rl recipe.toml -o run
    """
    terminal = Terminal(writes_files=True)
    with terminal.guarding():
        from misstep.training.rl.job import prepare

        out = out or Path(f"{recipe.stem}-run")
        job = prepare(recipe, out, resume=resume, run_code=run_code)
        settings = job.plan.settings
        if leaked := job.leaked:
            terminal.warn(f"{counted(leaked, 'held-out problem')} can also be trained on")
        if dry_run:
            job.check_model()
            cost = job.most_cost()
            terminal.say(
                f"Dry run: at most {counted(cost.calls, 'response')} and "
                f"{cost.generated_tokens:,} generated tokens, besides what scoring and credit ask. "
                "Nothing was written."
            )
            return

        said = time.monotonic()

        def show(entry: Mapping[str, Any]) -> None:
            nonlocal said
            line, is_overdue = _line(entry, settings.updates), time.monotonic() - said > _SILENCE
            is_due = entry["update"] % settings.eval_every == 0 or "held_out_accuracy" in entry
            if is_due or (not terminal.show_progress(line) and is_overdue):
                terminal.say(line)
                said = time.monotonic()

        with accounting(budget) as meter:
            log = job.run(show)
        terminal.end_progress()
        say_spent(terminal, meter)
        reached = log[-1].get("held_out_accuracy") if log else None
        if settings.goal is not None and reached is not None:
            verdict = "Reached" if reached >= settings.goal else "Did not reach"
            rollouts = counted(log[-1]["rollouts"], "rollout")
            terminal.say(f"{verdict} the goal of {settings.goal:.1%} in {rollouts}")
        terminal.say(f"Wrote {job.folder.model}, and the curves in {job.folder.curves}")


_SILENCE = 60
"""The most seconds without a line, where there is no screen for a live one."""
_SHOWN = {
    "reward": "reward {:.3f}",
    "accuracy": "accuracy {:.1%}",
    "steps": "{:.1f} steps",
    "entropy": "entropy {:.3f}",
    "held_out_accuracy": "held out {:.1%}",
}


def _line(entry: Mapping[str, Any], updates: int) -> str:
    shown = [form.format(entry[key]) for key, form in _SHOWN.items() if entry.get(key) is not None]
    return "  ".join([f"update {entry['update']:,}/{updates:,}", *shown])
