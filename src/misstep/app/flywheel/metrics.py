"""A round's metrics on the held-out problems, their tables, and the tests of what it keeps.

A round's PRM must beat the position baseline, and its policy the best so far. Both tests use the
validation problems, so that the held-out metrics are not selected for.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from textwrap import wrap
from typing import Any, TypeAlias

from misstep.app.flywheel.round_data import DataFiles, labelled_in, read_json, write_json
from misstep.app.flywheel.round_models import RoundModels
from misstep.app.tables.table import Cell, Format, Table
from misstep.core import LEVEL, Estimate, Listener
from misstep.data.stored import read_searched
from misstep.evaluation import EvaluateConfig, EvaluationJob, Metrics
from misstep.scorers import LoadedScorer
from misstep.search import MajorityMetrics, Proportion, Searcher, SearchMetrics, SearchTally

TABLE_WIDTH = 80
_RANDOM_AUROC = 0.5
_PERCENT = Format(1, scale=100, interval_places=0)
_AUROC = Format(3, interval_places=2)

SearchStage: TypeAlias = Callable[[Path, Path, Searcher], None]
"""Searches a file of problems into another file, unless that is there already."""


def measure_round(
    number: int, models: RoundModels, search: SearchStage, listener: Listener
) -> dict[str, Any]:
    """A round's entry in `results.json`.

    Every round is searched with one seed, and every PRM reads the same labelled traces.
    """
    folder, held_out = models.folder.round(number), models.folder.held_out
    greedy, guided = folder / "held-out-greedy.jsonl", folder / "held-out-search.jsonl"
    search(held_out.problems, greedy, models.greedy_searcher(number))
    entry: dict[str, Any] = {
        "round": number,
        "labelled": _count(DataFiles(folder).labels),
        "fooled": _count(models.folder.fooled(number)),
        "policy": _accuracy(_search_metrics(greedy)),
        **dict.fromkeys(("search", "majority", "gain", "prm", "position_and_length")),
    }
    if (scorer := models.scorer(number)) is None:
        return entry | {"majority": _accuracy(_search_metrics(held_out.search))}
    search(held_out.problems, guided, models.held_out_searcher(number, scorer))
    searched = _search_metrics(guided)
    assert searched.majority is not None
    return entry | {
        "search": _accuracy(searched),
        "majority": _accuracy(searched.majority),
        "gain": _share(searched.majority.gain),
        **_detection(held_out.labels, scorer, listener),
    }


def greedy_accuracy(answers: Path) -> float:
    accuracy = _search_metrics(answers).accuracy
    return 0.0 if accuracy is None else accuracy.value


def _evaluated(
    labels: Path, scorer: LoadedScorer, listener: Listener
) -> tuple[Metrics | None, Metrics | None]:
    """The scorer's metrics and the position baseline's, where there are labels enough."""
    if not _count(labels):
        return None, None
    config = EvaluateConfig(data=(labels,), scorer=(scorer,), workers=1)
    [file] = EvaluationJob(config, listener).run().files
    return file.metrics, file.baselines["position_and_length"]


def _search_metrics(path: Path) -> SearchMetrics:
    """A search's metrics. A problem with nothing written is wrong, or silence would pay."""
    tally, failed = SearchTally(), {"tokens": 0, "finished": False, "correct": False}
    for row in read_searched(path):
        tally.add({"id": row["id"], **failed, "majority": failed} if "error" in row else row)
    return tally.metrics()


def _detection(labels: Path, scorer: LoadedScorer, listener: Listener) -> Mapping[str, Any]:
    metrics, baseline = _evaluated(labels, scorer, listener)
    if metrics is None:
        listener.warn("No held-out trace got a label, so the PRM's verdicts cannot be measured.")
        return {}
    if metrics.step_auroc.value is None:
        listener.warn(
            "No AUROC: that needs both good and wrong steps among the held-out traces' labels."
        )
    return {
        "prm": _stored_metrics(metrics),
        "position_and_length": baseline and _stored_metrics(baseline),
    }


def _stored_metrics(metrics: Metrics) -> dict[str, Any]:
    return {
        "step_auroc": _estimate(metrics.step_auroc),
        "f1": _estimate(metrics.f1),
        "coverage": metrics.labelled_coverage,
    }


def _accuracy(result: SearchMetrics | MajorityMetrics) -> dict[str, Any]:
    return {"accuracy": _share(result.accuracy), "tokens": result.tokens}


def _share(share: Proportion | None) -> dict[str, Any] | None:
    return share and {"value": share.value, "interval": [share.low, share.high]}


def _estimate(estimate: Estimate) -> dict[str, Any] | None:
    if estimate.value is None:
        return None
    return {"value": estimate.value, "interval": estimate.interval_json}


def _count(labels: Path) -> int | None:
    return sum(1 for _ in labelled_in(labels)) if labels.exists() else None


@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    """What became of a round's policy, and on what metrics. It is stored, and in the results."""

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
            shown = f"{self.trained_accuracy:.1%} right, against {self.best_accuracy:.1%}"
            if self.replaced:
                return f"the new policy replaces {kept} ({shown})"
            return f"the new policy is worse ({shown}), so {kept} is kept"
        if self.prm_auroc is None or self.position_auroc is None:
            why = "too few traces have labels of both kinds to set the PRM against position"
        else:
            shown = f"AUROC {self.prm_auroc:.3f} against {self.position_auroc:.3f}"
            why = f"the PRM does not clearly beat the position baseline ({shown})"
        return f"{why}, so the policy was not trained and {kept} is kept"


def beats(prm: Estimate, baseline: Estimate) -> bool:
    """Whether the PRM's AUROC is above 0.5, and the paired interval of its lead is above 0.

    A PRM of noise is ahead of the baseline half the time, so being ahead is not enough.
    """
    if prm.value is None or baseline.value is None:
        return False
    interval = (prm - baseline).interval
    return (
        prm.value > max(baseline.value, _RANDOM_AUROC) and interval is not None and interval[0] > 0
    )


def decide(
    number: int,
    models: RoundModels,
    search: SearchStage,
    train: Callable[[int], Path],
    listener: Listener,
) -> Decision:
    """Make a round's two tests. `train` improves a given round's policy, and returns its folder."""
    if (decision := stored_decision(number, models)) is not None:
        return decision
    scorer, data = models.scorer(number), models.validation
    assert scorer is not None
    prm, baseline = (
        Estimate(None) if metrics is None else metrics.step_auroc
        for metrics in _evaluated(data.labels, scorer, listener)
    )
    accuracy, best = max(_earlier_policies(number, models, search))
    decision = Decision(
        judged_on=data.path.name,
        prm_auroc=prm.value,
        position_auroc=baseline.value,
        best_round=best,
        best_accuracy=accuracy,
    )
    if beats(prm, baseline):
        answers = models.folder.round(number) / "trained-greedy.jsonl"
        search(data.problems, answers, models.greedy_searcher(train(best)))
        reached = greedy_accuracy(answers)
        decision = replace(decision, trained_accuracy=reached, replaced=reached >= accuracy)
    write_json(models.folder.decision(number), asdict(decision))
    return decision


def stored_decision(number: int, models: RoundModels) -> Decision | None:
    path = models.folder.decision(number)
    return Decision(**read_json(path)) if path.exists() else None


def _earlier_policies(
    number: int, models: RoundModels, search: SearchStage
) -> list[tuple[float, int]]:
    """The accuracy and round of each earlier policy. One with no decision is tested now."""
    found, data = [], models.validation
    for earlier in range(number):
        if (decision := stored_decision(earlier, models)) is None:
            answers = models.folder.round(earlier) / f"{data.path.name}-greedy.jsonl"
            search(data.problems, answers, models.greedy_searcher(earlier))
            found.append((greedy_accuracy(answers), earlier))
        elif decision.replaced and decision.trained_accuracy is not None:
            found.append((decision.trained_accuracy, earlier))
    return found


def results_table(rounds: Sequence[Mapping[str, Any]], problems: int) -> list[str | Table]:
    """The entries of `results.json` as tables and lines of text, within 80 columns."""
    answers = Table("Round", "Policy", "Search", "Majority", "Gain", "Tokens")
    verdicts = Table("Round", "AUROC", "F1", "Fooled")
    for one in rounds:
        results = [one[key] or {} for key in ("policy", "search", "majority")]
        accuracies = (_cell(_PERCENT, result.get("accuracy")) for result in results)
        tokens = round((one["search"] or one["majority"])["tokens"])
        answers.add(str(one["round"]), *accuracies, _cell(_PERCENT.signed, one["gain"]), tokens)
        verdicts.add(str(one["round"]), *_detection_cells(one["prm"] or {}), one["fooled"])
    if baseline := rounds[-1]["position_and_length"]:
        verdicts.add("Position", *(cell.value for cell in _detection_cells(baseline)))
    legend = (
        f"Held-out problems: {problems:,}. Round 0 is the start. Under a metric is its "
        f"{LEVEL:.0%} interval. Policy, Search and Majority are percentages of right answers: "
        "greedy, guided by the PRM, and voted with as many tokens as the search. AUROC and F1 are "
        "the PRM's; Position gets them from a step's place and length alone."
    )
    made = {one["round"]: Decision(**one["decision"]) for one in rounds if one.get("decision")}
    decisions = (f"Round {n}, on the {one.judged_on} problems: {one}." for n, one in made.items())
    return [
        *(answers, "", verdicts, ""),
        *wrap(legend, TABLE_WIDTH),
        *[""] * bool(made),
        *(line for sentence in decisions for line in wrap(sentence, TABLE_WIDTH)),
    ]


def _detection_cells(metrics: Mapping[str, Any]) -> list[Cell]:
    return [_cell(_AUROC, metrics.get("step_auroc")), _cell(_PERCENT, metrics.get("f1"))]


def _cell(format: Format, metric: Mapping[str, Any] | None) -> Cell:
    return format(None) if metric is None else format(metric["value"], metric["interval"])
