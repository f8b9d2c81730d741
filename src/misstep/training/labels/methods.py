"""The ways of labelling by name. A module loads when it is first named."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from misstep.core.errors import UsageError


class _Entry(NamedTuple):
    builder: str
    """What takes `Flags` and gives a `Method`."""
    flags: tuple[str, ...]
    """Those that it heeds, of the flags that not every method does."""


_ROLLING = ("--policy", "-n", "--max-steps")
_SCORING = ("--scorer", "--threshold", "--rules", "--run-code")
METHODS = {
    "inject": _Entry("misstep.training.labels.inject:make_method", ("--policy", "-n", "--faults")),
    "rollouts": _Entry(
        "misstep.training.labels.rollouts:Rollouts", (*_ROLLING, "--labels", "--min-ratio")
    ),
    "bisect": _Entry(
        "misstep.training.labels.rollouts:Bisect", (*_ROLLING, "--labels", "--searches")
    ),
    "scorer": _Entry(
        "misstep.training.labels.from_scorer:FromScorer", (*_SCORING, "--labels", "--contrast")
    ),
    "consensus": _Entry(
        "misstep.training.labels.consensus:Consensus", (*_ROLLING, *_SCORING, "--labels-from")
    ),
    "given": _Entry("misstep.training.labels.given:Given", ("--labels", "--threshold")),
}


def check_flags(method: str, given: Iterable[str]) -> None:
    """A flag that would be ignored is refused, before any model is opened."""
    if method not in METHODS:
        raise UsageError(f"unknown --method {method!r}; use one of {', '.join(METHODS)}")
    for flag in (given := list(given)):
        if flag not in METHODS[method].flags:
            users = " or ".join(name for name, entry in METHODS.items() if flag in entry.flags)
            raise UsageError(f"{flag} goes with --method {users}, not {method}")
        if method == "consensus" and flag in ("--rules", "--run-code") and "--scorer" not in given:
            raise UsageError(f"{flag} goes with --scorer")


def build_method(flags: Any) -> Any:
    return flags.build_method(flags.policy)
