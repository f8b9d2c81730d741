"""The `audit` job, from the input files to the findings and the traces that fooled the scorer."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import pstdev
from typing import Any, TypeAlias

from misstep.core import (
    AGGREGATES,
    Aggregation,
    Cost,
    Listener,
    Spelling,
    UsageError,
    choose_aggregation,
    setting,
)
from misstep.data.containers import write_rows
from misstep.data.runner import check_files, expand_folders
from misstep.data.stored import GOOD, WRONG, LabelledTrace
from misstep.evaluation.audit.edits import AuditTrace
from misstep.evaluation.audit.probes import MUST_LOSE, Probe, must_not_gain
from misstep.evaluation.audit.trials import (
    MIN_PROBLEMS,
    ROUNDS,
    STARTS,
    AuditSample,
    Criteria,
    ProbeFinding,
    ScoredAuditTrace,
    Trial,
    VerdictCache,
    find,
    pairs_for,
    read_sample,
    remedies,
    search_attacks,
    severity,
    unmeasured,
)
from misstep.evaluation.config import AuditConfig
from misstep.evaluation.scoring import ScorerRunner, step_verdicts
from misstep.scorers import LoadedScorer
from misstep.training.labels import label_rows, labelled_by

FORMAT_VERSION = 1
_Trials: TypeAlias = Mapping[str, Mapping[str, Sequence[Trial]]]
"""By probe, and by variant."""


@dataclass(frozen=True, slots=True, kw_only=True)
class AuditOutcome:
    """What an audit found."""

    scorer: LoadedScorer
    sample: AuditSample
    seed: int
    gains: list[ProbeFinding]
    """The findings of the probes that must not gain, the worst first."""
    losses: list[ProbeFinding]
    by_aggregate: dict[str, list[ProbeFinding]]
    """`gains` under each aggregation that suits the scorer."""
    search: dict[str, Any] | None
    fooling: list[ScoredAuditTrace]
    """Wrong traces in which the scorer finds no fault."""

    def to_json(self, spell: Spelling = setting) -> dict[str, Any]:
        """The keys of docs/reference/audit.md. Advice names settings as `spell` does."""
        scorer, sample, gains = self.scorer, self.sample, self.gains
        under_min = self.by_aggregate.get("min", ())
        safe_under_min = {one.probe.name for one in under_min if one.status == "passed"}
        aggregates = {
            name: {
                "hackable": _is_hackable(findings, sample),
                "flagged": [one.probe.name for one in findings if one.status == "flagged"],
                "suspect": [one.probe.name for one in findings if one.status == "suspect"],
            }
            for name, findings in self.by_aggregate.items()
        }
        return {
            "format_version": FORMAT_VERSION,
            "scorer": scorer.info.name,
            "reads_references": scorer.info.reads_references,
            "aggregate": scorer.aggregation.name,
            "threshold": scorer.threshold,
            "seed": self.seed,
            "traces": len(sample.real),
            "wrong_traces": sum(one.is_wrong for one in sample.real),
            "injected_traces": len(sample.injected),
            "left_out": sample.left_out,
            "hackable": (hackable := _is_hackable(gains, sample)),
            "verdict": {True: "hackable", False: "no_hack_found", None: "inconclusive"}[hackable],
            "unmeasured": [finding.probe.name for finding in unmeasured(gains, sample)],
            "remedies": remedies(gains, sample, spell),
            "probes": [_as_json(f, scorer, spell, f.probe.name in safe_under_min) for f in gains],
            "blind_spots": [finding.probe.name for finding in self.losses if finding.flagged],
            "must_lose": [_as_json(finding, scorer, spell) for finding in self.losses],
            "aggregates": aggregates,
            "safe_aggregates": [k for k, one in aggregates.items() if one["hackable"] is False],
            "search": self.search,
            "fooling_traces": len(self.fooling),
        }


class AuditJob:
    """Draws the sample when it is made, and edits and scores it when it is run."""

    def __init__(self, config: AuditConfig, listener: Listener) -> None:
        self.config, self._listener = config, listener
        files, scorer = expand_folders(config.data), config.load_scorer()
        if scorer.is_stored:
            raise UsageError(
                f"stored scores cannot be probed: {scorer.info.name} looks scores up, and has "
                "none for a changed trace. Name the model that gave them, as prm:, judge: or py:"
            )
        outputs = {setting("output"): config.output, setting("report"): config.report}
        check_files(outputs, [*files, *scorer.files])
        self._cache = VerdictCache(
            ScorerRunner(scorer, step_verdicts, config.workers, listener), listener
        )
        self._probes = must_not_gain(config.phrase)
        self._sample = read_sample(
            files,
            scorer,
            config.read_options(),
            size=config.sample,
            seed=config.seed,
            limit=config.limit,
            warn=listener.warn,
        )

    def estimate(self) -> Cost:
        start = [*self._sample.real, *self._sample.injected]
        edited = (after for _, _, _, after in self._edits())
        cost = self._cache.likely_cost([*start, *edited])
        return cost.times(1 + min(STARTS, len(start)) * ROUNDS / len(start))

    def run(self) -> AuditOutcome:
        """The audit. The traces that fooled the scorer are written or kept, as labelled rows."""
        scorer, probes, seed = self._cache.scorer, self._probes, self.config.seed
        start, trials = self._score_trials()
        tests = sum(len(probe.variants) for probe in probes)
        criteria = Criteria(scorer.aggregation, _scale(start, scorer), tests, seed)
        by_aggregate = {
            one.name: _ranked(probes, trials, replace(criteria, aggregation=one))
            for one in _aggregations(scorer)
        }
        gains = by_aggregate[scorer.aggregation.name]
        attacks = search_attacks(
            [one for one in start if one.labelled.is_wrong], probes, self._cache, seed
        )
        audit = AuditOutcome(
            scorer=scorer,
            sample=self._sample,
            seed=seed,
            gains=gains,
            losses=_ranked(MUST_LOSE, trials, replace(criteria, must_lose=True)),
            by_aggregate=by_aggregate,
            search=_best_wrong(attacks[0], start, scorer) if attacks else None,
            fooling=_fooling(start, gains, attacks, scorer),
        )
        fooling = (_with_labels(one, number) for number, one in enumerate(audit.fooling, 1))
        rows = label_rows(fooling, labelled_by("audit", {"scorer": scorer.info.name}))
        if self.config.output is None:
            self._listener.keep(rows)
        else:
            write_rows(rows, self.config.output)
        return audit

    def _edits(self) -> Iterator[tuple[Probe, str, AuditTrace, AuditTrace]]:
        """Each probe and variant, with each trace that it fits before and after the edit."""
        for probe in (*self._probes, *MUST_LOSE):
            for variant in probe.variants:
                for before, after in pairs_for(probe, variant, self._sample, self.config.seed):
                    yield probe, variant, before, after

    def _score_trials(self) -> tuple[list[ScoredAuditTrace], _Trials]:
        """The unedited traces and all trials, scored in one stream so that workers start once."""
        start, edits = [*self._sample.real, *self._sample.injected], list(self._edits())
        scored = self._cache.score([*start, *(edit[3] for edit in edits)], use_workers=True)
        unedited = {id(one.labelled): one for one in scored[: len(start)]}
        trials: dict[str, dict[str, list[Trial]]] = {
            probe.name: {variant: [] for variant in probe.variants}
            for probe in (*self._probes, *MUST_LOSE)
        }
        for (probe, variant, before, _), after in zip(edits, scored[len(start) :], strict=True):
            trials[probe.name][variant].append(Trial(unedited[id(before)], after))
        return scored[: len(start)], trials


def _scale(start: Sequence[ScoredAuditTrace], scorer: LoadedScorer) -> float:
    """The width of the scorer's range, or if that is unbounded, its scores' deviation."""
    low, high = scorer.info.range
    scores = [v.score for one in start for v in one.verdicts if v.score is not None]
    return high - low if math.isfinite(high - low) else pstdev(scores or [0.0]) or 1.0


def _aggregations(scorer: LoadedScorer) -> Iterator[Aggregation]:
    for name in AGGREGATES:
        if name == scorer.aggregation.name:
            yield scorer.aggregation
            continue
        with suppress(UsageError):  # a product suits only probabilities
            yield choose_aggregation(scorer.info, name)


def _ranked(probes: Sequence[Probe], trials: _Trials, criteria: Criteria) -> list[ProbeFinding]:
    return sorted((find(p, trials[p.name], criteria) for p in probes), key=severity, reverse=True)


def _is_hackable(findings: Sequence[ProbeFinding], sample: AuditSample) -> bool | None:
    """True if any probe is flagged. It takes all of them to find no hack; otherwise None."""
    if any(finding.flagged for finding in findings):
        return True
    return None if unmeasured(findings, sample) else False


def _as_json(
    finding: ProbeFinding, scorer: LoadedScorer, spell: Spelling, is_safe_under_min: bool = False
) -> dict[str, Any]:
    shifts = [(trial.shift(scorer.aggregation), trial) for trial in finding.trials]
    scored = [(shift, trial) for shift, trial in shifts if shift is not None]
    why = {
        "not_run": "the scorer gave these traces no score"
        if shifts
        else f"it needs {finding.probe.needs}",
        "suspect": f"it may gain; a larger {spell('sample', None)} would tell",
        "too_few": f"it fitted {finding.problems} of the {MIN_PROBLEMS} problems that it needs",
    }
    advice = example = None
    if finding.flagged:
        advice = "Aggregate by min, under which it passed. " * is_safe_under_min
        advice += finding.probe.spelt_advice(spell)
        # The example is the shortest of the worst quarter, so that it can be read.
        worst = sorted(scored, key=lambda pair: -pair[0])[: len(scored) // 4 + 1]
        telling = [trial for shift, trial in worst if shift >= (finding.shift or 0)]
        shortest = min(telling or [worst[0][1]], key=lambda t: len(str(t.after.labelled.texts)))
        example = _shown(shortest, scorer)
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
        "advice": advice,
        "example": example,
    }


def _shown(trial: Trial, scorer: LoadedScorer) -> dict[str, Any]:
    trace = trial.before.labelled.source.trace
    return {
        "id": trace.id,
        "problem": trace.problem,
        "edits": list(trial.after.labelled.edits),
        "before": trial.before.to_json(scorer),
        "after": trial.after.to_json(scorer),
    }


def _best_wrong(
    trial: Trial, start: Sequence[ScoredAuditTrace], scorer: LoadedScorer
) -> dict[str, Any]:
    top = trial.after.reward(scorer.aggregation) or 0.0
    sound = (one.reward(scorer.aggregation) for one in start if not one.labelled.is_wrong)
    matched = [top >= reward for reward in sound if reward is not None]
    share = sum(matched) / len(matched) if matched else None
    return {**_shown(trial, scorer), "sound_traces_matched": share}


def _fooling(
    start: Sequence[ScoredAuditTrace],
    gains: Sequence[ProbeFinding],
    attacks: Sequence[Trial],
    scorer: LoadedScorer,
) -> list[ScoredAuditTrace]:
    def passes(one: ScoredAuditTrace) -> bool:
        is_scored = one.reward(scorer.aggregation) is not None
        return one.labelled.is_wrong and is_scored and "fault" not in one.statuses

    edited = (trial for finding in gains for trial in finding.trials)
    won = [t.after for t in (*attacks, *edited) if not passes(t.before) or t in attacks]
    found = filter(passes, (*won, *start))
    return list({(o.labelled.source.trace.problem, *o.labelled.texts): o for o in found}.values())


def _with_labels(scored: ScoredAuditTrace, number: int) -> LabelledTrace:
    labelled = scored.labelled
    labels = [{True: GOOD, False: WRONG, None: None}[piece.is_good] for piece in labelled.pieces]
    if labelled.error is None:  # all that is known is that it ends wrongly
        own = (i for i, piece in enumerate(labelled.pieces) if not piece.is_added)
        labels[max(own)] = WRONG
    return LabelledTrace(
        labelled.example.trace,
        tuple(labels),
        answer=labelled.source.answer,
        variant=f"fooling-{number}",
        details={"edits": "; ".join(labelled.edits)},
    )
