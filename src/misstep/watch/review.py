"""The rollouts that people should look at, as scored rows, which keep an agent's run whole."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from misstep.formats.containers.writing import write_stored
from misstep.formats.unscored import unscored_row
from misstep.tasks.correctness import is_correct
from misstep.watch.watcher import Rollout, Watcher


def write_review(watcher: Watcher, out: Path) -> None:
    written = (one for one in watcher.for_review() if one.example.trace.steps)
    write_stored((_row(rollout, number) for number, rollout in enumerate(written)), out)


def _row(rollout: Rollout, number: int) -> dict[str, Any]:
    trace, answer = rollout.example.trace, rollout.example.answer
    trace = replace(trace, id=f"{trace.id}/review-{number + 1}")
    fields = {
        "update": rollout.update,
        "reward": rollout.reward,
        "verifier": rollout.verified,
        "flags": list(rollout.flags),
        "reasons": list(rollout.flags.values()) or ["among the top-scored"],
    }
    example = replace(rollout.example, trace=trace, labels=None, fields=fields)
    return unscored_row(example, number, is_correct(trace, answer) if answer else None)
