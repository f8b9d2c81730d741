"""A round's two tests: its PRM must beat the position baseline, and its policy the best so far.

Both are made on the validation problems, so that the held-out figures are not chosen for.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from misstep.evaluation.metrics import Estimate
from misstep.flywheel.cast import Cast
from misstep.flywheel.figures import Search, evaluated, greedy_accuracy
from misstep.flywheel.folder import read_json, write_json

_CHANCE = 0.5


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    """What became of a round's policy, and on what figures. It is stored, and in the results."""

    judged_on: str
    prm_auroc: float | None
    position_auroc: float | None
    best_round: int
    """The round that trained the best earlier policy; 0 for the starting model."""
    best_accuracy: float
    trained_accuracy: float | None = None
    """None if the policy was not trained, since the PRM did not beat the baseline."""
    replaced: bool = False

    def __str__(self) -> str:
        kept = f"round {self.best_round}'s policy" if self.best_round else "the starting model"
        if self.trained_accuracy is not None:
            figures = f"{self.trained_accuracy:.1%} right, against {self.best_accuracy:.1%}"
            if self.replaced:
                return f"the new policy replaces {kept} ({figures})"
            return f"the new policy is worse ({figures}), so {kept} is kept"
        if self.prm_auroc is None or self.position_auroc is None:
            why = "too few traces have labels of both kinds to set the PRM against position"
        else:
            figures = f"AUROC {self.prm_auroc:.3f} against {self.position_auroc:.3f}"
            why = f"the PRM does not clearly beat the position baseline ({figures})"
        return f"{why}, so the policy was not trained and {kept} is kept"


def beats(prm: Estimate, baseline: Estimate) -> bool:
    """Whether the paired interval of their difference is above 0. A PRM of noise is ahead of the
    baseline half the time, so being ahead is not enough.
    """
    if prm.value is None or baseline.value is None or prm.value <= max(baseline.value, _CHANCE):
        return False
    pairs = zip(prm.draws, baseline.draws, strict=True)
    leads = tuple(None if a is None or b is None else a - b for a, b in pairs)
    interval = Estimate(prm.value - baseline.value, leads).interval
    return interval is not None and interval[0] > 0


def decide(
    number: int,
    cast: Cast,
    search: Search,
    train: Callable[[int], Path],
    warn: Callable[[str], None],
) -> Decision:
    """`train` improves the policy of a given round, and returns the new one's folder."""
    if (decision := stored_decision(number, cast)) is not None:
        return decision
    scorer, data = cast.scorer(number), cast.validation
    assert scorer is not None
    prm, baseline = (
        Estimate(None) if metrics is None else metrics.step_auroc
        for metrics in evaluated(data.labels, scorer, warn)
    )
    accuracy, best = max(_earlier_policies(number, cast, search))
    decision = Decision(
        judged_on=data.path.name,
        prm_auroc=prm.value,
        position_auroc=baseline.value,
        best_round=best,
        best_accuracy=accuracy,
    )
    if beats(prm, baseline):
        answers = cast.folder.round(number) / "trained-greedy.jsonl"
        search(data.problems, answers, cast.held_out_greedy(train(best)))
        reached = greedy_accuracy(answers)
        decision = replace(decision, trained_accuracy=reached, replaced=reached >= accuracy)
    write_json(_path(number, cast), asdict(decision))
    return decision


def stored_decision(number: int, cast: Cast) -> Decision | None:
    path = _path(number, cast)
    return Decision(**read_json(path)) if path.exists() else None


def _earlier_policies(number: int, cast: Cast, search: Search) -> list[tuple[float, int]]:
    """Each one's accuracy and round. A round with no decision kept its policy untested."""
    found, data = [], cast.validation
    for earlier in range(number):
        if (decision := stored_decision(earlier, cast)) is None:
            answers = cast.folder.round(earlier) / f"{data.path.name}-greedy.jsonl"
            search(data.problems, answers, cast.held_out_greedy(earlier))
            found.append((greedy_accuracy(answers), earlier))
        elif decision.replaced and decision.trained_accuracy is not None:
            found.append((decision.trained_accuracy, earlier))
    return found


def _path(number: int, cast: Cast) -> Path:
    return cast.folder.round(number) / "decision.json"
