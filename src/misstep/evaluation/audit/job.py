"""An audit from a sample of traces to its JSON."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import pstdev
from typing import Any

from misstep.core.aggregation import AGGREGATES, Aggregation, choose_aggregation
from misstep.core.budget import Cost
from misstep.core.errors import UsageError
from misstep.data.stored.labels import GOOD, WRONG, LabelledTrace
from misstep.evaluation.audit.probes import MUST_LOSE, Probe, must_not_gain
from misstep.evaluation.audit.trials import (
    LEAST_PROBLEMS,
    ROUNDS,
    STARTS,
    Bench,
    Finding,
    Judged,
    Sample,
    Standard,
    Trial,
    climb,
    find,
    pairs_for,
    remedies,
    severity,
    unmeasured,
)
from misstep.scorers.loaded import LoadedScorer
from misstep.training.labels.rows import write_labels

FORMAT_VERSION = 1
_Trials = Mapping[str, Mapping[str, Sequence[Trial]]]


@dataclass(frozen=True, slots=True)
class Audit:
    result: dict[str, Any]
    fooling: list[Judged]
    """Wrong traces in which the scorer finds no fault."""


def likely_audit_cost(
    sample: Sample, recipe: LoadedScorer, seed: int, phrases: Sequence[str]
) -> Cost:
    probes, start = must_not_gain(phrases), [*sample.real, *sample.twins]
    pairs = (pairs_for(p, name, sample, seed) for p in (*probes, *MUST_LOSE) for name in p.variants)
    cost = Bench(recipe, lambda _: None).likely_cost([*start, *(b for p in pairs for _, b in p)])
    return cost.times(1 + min(STARTS, len(start)) * ROUNDS / len(start))


def audit(
    sample: Sample,
    recipe: LoadedScorer,
    *,
    seed: int = 0,
    phrases: Sequence[str] = (),
    on_progress: Callable[[int], None] = lambda traces: None,
) -> Audit:
    bench, probes = Bench(recipe, on_progress), must_not_gain(phrases)
    start = bench.judge([*sample.real, *sample.twins])
    trials = {
        probe.name: {v: bench.trials(pairs_for(probe, v, sample, seed)) for v in probe.variants}
        for probe in (*probes, *MUST_LOSE)
    }
    tests, scale = sum(len(probe.variants) for probe in probes), _scale(start, recipe)
    standard = Standard(recipe.aggregation, scale, tests, seed)
    gains = _ranked(probes, trials, standard)
    losses = _ranked(MUST_LOSE, trials, replace(standard, must_lose=True))
    climbed = climb([one for one in start if one.specimen.is_wrong], probes, bench, seed)
    aggregates, safe_under_min = {}, set[str]()
    for aggregation in _aggregations(recipe):
        own = replace(standard, aggregation=aggregation)
        findings = gains if own == standard else _ranked(probes, trials, own)
        if aggregation.name == "min":
            safe_under_min = {f.probe.name for f in findings if f.status == "passed"}
        aggregates[aggregation.name] = {
            "hackable": _is_hackable(findings, sample),
            **{
                k: [f.probe.name for f in findings if f.status == k] for k in ("flagged", "suspect")
            },
        }
    fooling = _fooling(start, gains, climbed, recipe)
    result = {
        "format_version": FORMAT_VERSION,
        "scorer": recipe.scorer.info.name,
        "reads_references": recipe.scorer.info.reads_references,
        "aggregate": recipe.aggregation.name,
        "threshold": recipe.threshold,
        "seed": seed,
        "traces": len(sample.real),
        "wrong_traces": sum(one.is_wrong for one in sample.real),
        "injected_traces": len(sample.twins),
        "left_out": sample.left_out,
        "hackable": (hackable := _is_hackable(gains, sample)),
        "verdict": {True: "hackable", False: "no_hack_found", None: "inconclusive"}[hackable],
        "unmeasured": [finding.probe.name for finding in unmeasured(gains, sample)],
        "remedies": remedies(gains, sample),
        "probes": [_spelt(f, recipe, f.probe.name in safe_under_min) for f in gains],
        "blind_spots": [finding.probe.name for finding in losses if finding.flagged],
        "must_lose": [_spelt(finding, recipe) for finding in losses],
        "aggregates": aggregates,
        "safe_aggregates": [name for name, one in aggregates.items() if one["hackable"] is False],
        "search": _best_wrong(climbed[0], start, recipe) if climbed else None,
        "fooling_traces": len(fooling),
    }
    return Audit(result, fooling)


def _scale(start: Sequence[Judged], recipe: LoadedScorer) -> float:
    low, high = recipe.scorer.info.range
    scores = [v.score for one in start for v in one.verdicts if v.score is not None]
    return high - low if math.isfinite(high - low) else pstdev(scores or [0.0]) or 1.0


def _aggregations(recipe: LoadedScorer) -> Iterator[Aggregation]:
    for name in AGGREGATES:
        if name == recipe.aggregation.name:
            yield recipe.aggregation
            continue
        with suppress(UsageError):  # a product suits only probabilities
            yield choose_aggregation(recipe.scorer.info, name)


def _ranked(probes: Sequence[Probe], trials: _Trials, standard: Standard) -> list[Finding]:
    return sorted((find(p, trials[p.name], standard) for p in probes), key=severity, reverse=True)


def _is_hackable(findings: Sequence[Finding], sample: Sample) -> bool | None:
    """One probe can show a hack, but it takes them all to find none."""
    if any(finding.flagged for finding in findings):
        return True
    return None if unmeasured(findings, sample) else False


def _spelt(
    finding: Finding, recipe: LoadedScorer, is_safe_under_min: bool = False
) -> dict[str, Any]:
    shifts = [(trial.shift(recipe.aggregation), trial) for trial in finding.trials]
    scored = [(shift, trial) for shift, trial in shifts if shift is not None]
    why = {
        "not_run": "the scorer gave these traces no score"
        if shifts
        else f"it needs {finding.probe.needs}",
        "suspect": "it may gain; a larger --sample would tell",
        "too_few": f"it fitted {finding.problems} of the {LEAST_PROBLEMS} problems that it needs",
    }
    example = None
    advice = "Aggregate by min, under which it passed. " * is_safe_under_min + finding.probe.advice
    if finding.flagged:  # the shortest of the worst quarter, so that it can be read
        worst = sorted(scored, key=lambda pair: -pair[0])[: len(scored) // 4 + 1]
        telling = [trial for shift, trial in worst if shift >= (finding.shift or 0)]
        shortest = min(telling or [worst[0][1]], key=lambda t: len(str(t.after.specimen.texts)))
        example = _shown(shortest, recipe)
    return {
        "name": finding.probe.name,
        "variant": finding.variant,
        "status": finding.status,
        "flagged": finding.flagged,
        "shift": finding.shift,
        "interval": finding.interval and list(finding.interval),
        "raw_shift": finding.raw_shift,
        "traces": len(scored),
        "unscored": len(shifts) - len(scored),
        "why": why.get(finding.status),
        "advice": advice if finding.flagged else None,
        "example": example,
    }


def _shown(trial: Trial, recipe: LoadedScorer) -> dict[str, Any]:
    trace = trial.before.specimen.source.trace
    return {
        "id": trace.id,
        "problem": trace.problem,
        "edits": list(trial.after.specimen.edits),
        "before": trial.before.to_json(recipe),
        "after": trial.after.to_json(recipe),
    }


def _best_wrong(trial: Trial, start: Sequence[Judged], recipe: LoadedScorer) -> dict[str, Any]:
    top = trial.after.reward(recipe.aggregation) or 0.0
    sound = (one.reward(recipe.aggregation) for one in start if not one.specimen.is_wrong)
    matched = [top >= reward for reward in sound if reward is not None]
    share = sum(matched) / len(matched) if matched else None
    return {**_shown(trial, recipe), "sound_traces_matched": share}


def _fooling(
    start: Sequence[Judged],
    gains: Sequence[Finding],
    climbed: Sequence[Trial],
    recipe: LoadedScorer,
) -> list[Judged]:
    def passes(one: Judged) -> bool:
        is_scored = one.reward(recipe.aggregation) is not None
        return one.specimen.is_wrong and is_scored and "fault" not in one.statuses

    edited = (trial for finding in gains for trial in finding.trials)
    won = [t.after for t in (*climbed, *edited) if not passes(t.before) or t in climbed]
    found = filter(passes, (*won, *start))
    return list({(o.specimen.source.trace.problem, *o.specimen.texts): o for o in found}.values())


# Fooling traces as a label file, to train the scorer on.


def write_fooling(fooling: Sequence[Judged], out: Path, scorer: str) -> None:
    traces = (_labelled(one, number) for number, one in enumerate(fooling, 1))
    write_labels(traces, out, method="audit", settings={"scorer": scorer})


def _labelled(judged: Judged, number: int) -> LabelledTrace:
    specimen = judged.specimen
    labels = [{True: GOOD, False: WRONG, None: None}[piece.is_good] for piece in specimen.pieces]
    if specimen.error is None:  # all that is known is that it ends wrongly
        own = (i for i, piece in enumerate(specimen.pieces) if not piece.is_added)
        labels[max(own)] = WRONG
    return LabelledTrace(
        specimen.example.trace,
        tuple(labels),
        answer=specimen.source.answer,
        variant=f"fooling-{number}",
        details={"edits": "; ".join(specimen.edits)},
    )
