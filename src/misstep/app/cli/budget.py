"""What commands tell people about calls to language models."""

from collections.abc import Iterator
from contextlib import contextmanager

from misstep.app.cli.terminal import Terminal
from misstep.core.budget import Cost, Meter, metering
from misstep.core.printable import counted


def say_likely(terminal: Terminal, cost: Cost) -> None:
    """The result of `--dry-run`."""
    if cost.calls:
        terminal.say(f"Dry run: about {spelt_out(cost)}. Nothing was called or written.")
    else:
        terminal.say("Dry run: 0 calls to a language model, and 0 tokens. Nothing was written.")


def say_spent(terminal: Terminal, meter: Meter) -> None:
    """Says nothing of a run that used no language model, escalation or ensemble."""
    for line in spent_lines(meter):
        terminal.say(line)


def spent_lines(meter: Meter) -> list[str]:
    lines = []
    if meter.spent.calls or meter.cached_calls:
        cached = f"; {meter.cached_calls:,} more came from the cache" if meter.cached_calls else ""
        lines.append(f"Spent: {spelt_out(meter.spent)}{cached}")
    if meter.asked_again or meter.unreadable:
        lines.append(
            f"Unreadable replies: asked again {counted(meter.asked_again, 'time')}; "
            f"{counted(meter.unreadable, 'question')} got no verdict"
        )
    if meter.verdicts.broken.total() and not meter.verdicts.without_verdict():
        lines += meter.verdicts.cause_lines()
    if asked := meter.escalation:
        saved = f", which saved about {counted(asked['calls_saved'], 'call')}"
        lines.append(
            f"Escalated: {asked['steps_unsure']:,} of {counted(asked['steps'], 'step')}, in "
            f"{asked['traces_asked']:,} of {counted(asked['traces'], 'trace')}"
            + saved
            * bool(asked["calls_saved"])
        )
    if votes := meter.ensemble:
        lines.append(
            f"The ensemble's parts disagree on whether there is a fault in {votes['disputed']:,} "
            f"of {counted(votes['steps'], 'step')}"
        )
    return lines


@contextmanager
def accounting(budget: int | None) -> Iterator[Meter]:
    """`metering` for a command, which fails in the end if one of its scorers gave no verdict.

    If the command itself fails, its message still says what was spent.
    """
    with metering(budget) as meter:
        try:
            yield meter
        except BaseException as error:
            silent = meter.verdicts.without_verdict()
            for line in (
                *spent_lines(meter),
                *(meter.verdicts.cause_lines(silent) if silent else ()),
            ):
                error.add_note(line)
            raise
        meter.verdicts.require_verdicts()


def spelt_out(cost: Cost) -> str:
    return (
        f"{counted(cost.calls, 'call')} and {counted(cost.tokens, 'token')} "
        f"({cost.prompt_tokens:,} read, {cost.generated_tokens:,} generated)"
    )
