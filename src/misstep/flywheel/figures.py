"""A round's figures on the held-out problems. docs/reference/flywheel.md has the format."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from misstep.evaluation import evaluate_files
from misstep.evaluation.metrics import Estimate, Metrics, interval_json
from misstep.flywheel.cast import Cast
from misstep.flywheel.folder import Data
from misstep.flywheel.traces import labelled_in
from misstep.formats.searched import read_searched
from misstep.report.search_figures import Baseline, Figures, Share, Tally
from misstep.runs.searching import SearchJob
from misstep.scorers.recipe import Recipe

Search: TypeAlias = Callable[[Path, Path, SearchJob], None]
"""Searches a file of problems into another file, unless that is there already."""


def measure_round(
    number: int, cast: Cast, search: Search, warn: Callable[[str], None]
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
    labels: Path, scorer: Recipe, warn: Callable[[str], None]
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


def _detection(labels: Path, scorer: Recipe, warn: Callable[[str], None]) -> Mapping[str, Any]:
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
    return {"value": estimate.value, "interval": interval_json(estimate)}


def _count(labels: Path) -> int | None:
    return sum(1 for _ in labelled_in(labels)) if labels.exists() else None
