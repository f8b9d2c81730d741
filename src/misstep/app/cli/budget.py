"""What commands tell people about calls to language models."""

from misstep.app.api.job_results import spelt_out as spelt_out, spent_lines
from misstep.app.api.jobs import accounting as accounting
from misstep.app.cli.terminal import Terminal
from misstep.core.budget import Cost, Meter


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
