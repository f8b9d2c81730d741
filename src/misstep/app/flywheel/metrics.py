"""A round's figures on the held-out problems. docs/reference/flywheel.md has the format."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

from misstep.app.flywheel.folder import Data, read_json, write_json
from misstep.app.flywheel.round_models import RoundModels
from misstep.app.flywheel.traces import labelled_in
from misstep.core.stats import Estimate
from misstep.data.stored.searches import read_searched
from misstep.evaluation.files import evaluate_files
from misstep.evaluation.metrics import Metrics
from misstep.scorers.loaded import LoadedScorer
from misstep.search.job import SearchJob
from misstep.search.metrics import Baseline, Figures, Share, Tally

Search: TypeAlias = Callable[[Path, Path, SearchJob], None]
"""Searches a file of problems into another file, unless that is there already."""


def measure_round(
    number: int, cast: RoundModels, search: Search, warn: Callable[[str], None]
) -> dict[str, Any]:
    """Every round is searched with one seed, and every PRM reads the same labelled traces."""
    folder, held_out = cast.folder.round(number), cast.folder.held_out
    greedy, guided = folder / "held-out-greedy.jsonl", folder / "held-out-search.jsonl"
    search(held_out.problems, greedy, cast.held_out_greedy(number))
    figures: dict[str, Any] = {
        "round": number,
        "labelled": _count(Data(folder).labels),
        "fooled": _count(cast.folder.fooled(number)),
        "policy": _accuracy(_figures(greedy)),
        **dict.fromkeys(("search", "majority", "gain", "prm", "position_and_length")),
    }
    if (scorer := cast.scorer(number)) is None:
        return figures | {"majority": _accuracy(_figures(held_out.search))}
    search(held_out.problems, guided, cast.held_out_search(number, scorer))
    searched = _figures(guided)
    assert searched.majority is not None
    return figures | {
        "search": _accuracy(searched),
        "majority": _accuracy(searched.majority),
        "gain": _share(searched.majority.gain),
        **_detection(held_out.labels, scorer, warn),
    }


def greedy_accuracy(answers: Path) -> float:
    accuracy = _figures(answers).accuracy
    return 0.0 if accuracy is None else accuracy.value


def evaluated(
    labels: Path, scorer: LoadedScorer, warn: Callable[[str], None]
) -> tuple[Metrics | None, Metrics | None]:
    """The scorer's metrics and the position baseline's, where there are labels enough."""
    if not _count(labels):
        return None, None
    [file] = evaluate_files([labels], scorer, on_problem=warn).files
    return file.metrics, file.baselines["position_and_length"]


def _figures(path: Path) -> Figures:
    """A problem for which the policy wrote nothing is wrong, or falling silent would pay."""
    tally, failed = Tally(), {"tokens": 0, "finished": False, "correct": False}
    for row in read_searched(path):
        tally.add({"id": row["id"], **failed, "majority": failed} if "error" in row else row)
    return tally.figures()


def _detection(
    labels: Path, scorer: LoadedScorer, warn: Callable[[str], None]
) -> Mapping[str, Any]:
    metrics, baseline = evaluated(labels, scorer, warn)
    if metrics is None:
        warn("No held-out trace got a label, so the PRM's verdicts cannot be measured.")
        return {}
    if metrics.step_auroc.value is None:
        warn("No AUROC: that needs both good and wrong steps among the held-out traces' labels.")
    return {"prm": _metrics(metrics), "position_and_length": baseline and _metrics(baseline)}


def _metrics(metrics: Metrics) -> dict[str, Any]:
    return {
        "step_auroc": _estimate(metrics.step_auroc),
        "f1": _estimate(metrics.f1),
        "coverage": metrics.labelled_coverage,
    }


def _accuracy(result: Figures | Baseline) -> dict[str, Any]:
    return {"accuracy": _share(result.accuracy), "tokens": result.tokens}


def _share(share: Share | None) -> dict[str, Any] | None:
    return share and {"value": share.value, "interval": [share.low, share.high]}


def _estimate(estimate: Estimate) -> dict[str, Any] | None:
    if estimate.value is None:
        return None
    return {"value": estimate.value, "interval": estimate.interval_json}


def _count(labels: Path) -> int | None:
    return sum(1 for _ in labelled_in(labels)) if labels.exists() else None


# A round's two tests: its PRM must beat the position baseline, and its policy the best so far.
#
# Both are made on the validation problems, so that the held-out figures are not chosen for.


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
    interval = (prm - baseline).interval
    return interval is not None and interval[0] > 0


def decide(
    number: int,
    cast: RoundModels,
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


def stored_decision(number: int, cast: RoundModels) -> Decision | None:
    path = _path(number, cast)
    return Decision(**read_json(path)) if path.exists() else None


def _earlier_policies(number: int, cast: RoundModels, search: Search) -> list[tuple[float, int]]:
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


def _path(number: int, cast: RoundModels) -> Path:
    return cast.folder.round(number) / "decision.json"
