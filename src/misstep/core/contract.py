"""Calling a scorer and holding it to its contract, so that a broken one never reads as a 0."""

import math
import numbers
import reprlib
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from decimal import Decimal
from typing import Any

from misstep.core.budget import Cost
from misstep.core.errors import ModelError, ScorerError, UsageError
from misstep.core.scorer import Meaning, Scorer, ScorerInfo
from misstep.core.trace import Trace
from misstep.core.verdict import Evidence, Verdict

_MEANINGS = tuple(Meaning)


def has_scores(scorer: Scorer, trace: Trace) -> bool:
    """False only if `scorer` has a `has_scores` method that says so, as stored scores do."""
    ask = getattr(scorer, "has_scores", None)
    return True if ask is None else bool(ask(*shown_to(scorer, [trace])))


def why_no_scores(scorer: Scorer, trace: Trace) -> str | None:
    """None if it has some. A scorer may word the cause in a method of this name."""
    if has_scores(scorer, trace):
        return None
    ask = getattr(scorer, "why_no_scores", None)
    cause: str | None = None if ask is None else ask(*shown_to(scorer, [trace]))
    return cause or f"scorer {scorer.info.name} has no scores for the id {trace.id}"


def shown_to(scorer: Scorer, traces: Sequence[Trace]) -> Sequence[Trace]:
    """Without their references, unless `scorer` declares that it reads them."""
    for trace in traces:
        if trace.reference is not None and not scorer.info.reads_references:
            return [replace(one, reference=None) for one in traces]
    return traces


def refuse_references(scorer: Scorer, job: str) -> None:
    """For a job whose figures are compared with the reference, which must have no say in them."""
    if scorer.info.reads_references:
        raise UsageError(
            f"scorer {scorer.info.name} reads references, so {job} cannot use it: it would be "
            "guided by the answers that it is graded on. Name another --scorer"
        )


def takes_batches(scorer: Scorer) -> bool:
    """False if `scorer` says that it scores one trace at a time, as a plain function does."""
    return bool(getattr(scorer, "takes_batches", True))


def likely_cost(scorer: Scorer, traces: Sequence[Trace]) -> Cost:
    """What `scorer` says that it would spend on language models; nothing, if it does not say."""
    ask = getattr(scorer, "likely_cost", None)
    return Cost() if ask is None else Cost() + ask(shown_to(scorer, traces))


def checked_info(scorer: Scorer) -> ScorerInfo:
    """What `scorer` declares, once it is known to make sense."""
    info = scorer.info
    if not isinstance(info, ScorerInfo):
        raise ScorerError(f"scorer {type(scorer).__name__}: `info` must be a misstep.ScorerInfo")
    if info.meaning not in _MEANINGS:
        raise ScorerError(
            f"scorer {info.name}: unknown meaning {info.meaning!r}; use one of {', '.join(Meaning)}"
        )
    with blaming(info.name):
        low, high = info.range
        if not low < high:
            raise ScorerError(f"scorer {info.name}: its range must rise, but is {low} to {high}")
    return info


class blaming:
    """Turn whatever a scorer's own code raises into an error that names the scorer.

    It is a class since it surrounds each trace, and a generator takes several times as long.
    """

    def __init__(self, name: str, doing: str = "") -> None:
        self._name, self._doing = name, doing

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None or isinstance(error, ScorerError | ModelError):
            return
        if isinstance(error, Exception | SystemExit):
            cause = f"{type(error).__name__}: {error}".removesuffix(": ")
            raise ScorerError(f"scorer {self._name} failed{self._doing}: {cause}") from error


def on_trace(trace: Trace) -> str:
    """Words that place an error, for a trace that has an id."""
    return "" if trace.id == "" else f" on trace {trace.id}"


def checked_verdicts(
    scorer: Scorer, traces: Sequence[Trace], info: ScorerInfo | None = None
) -> list[list[Verdict]]:
    """One verdict per step of each trace, every score a plain float in the declared range.

    `info` is what `checked_info` gave, if the caller has asked already.
    """
    if not traces:
        return []
    info = info or checked_info(scorer)
    with blaming(info.name):
        results = scorer.score(shown_to(scorer, traces))
        batch = as_list(results, f"scorer {info.name}", "one list per trace")
        if len(batch) != len(traces):
            raise ScorerError(
                f"scorer {info.name} gave {len(batch)} results for {len(traces)} traces"
            )
        return [_check_trace(info, *pair) for pair in zip(traces, batch, strict=True)]


def verdicts_on(
    scorer: Scorer, traces: Sequence[Trace], wanted: Sequence[Sequence[int]]
) -> list[dict[int, Verdict]]:
    """On the `wanted` steps of each trace. A scorer that pays by the step is spared the others."""
    narrow = getattr(scorer, "only_for", None)
    verdicts = checked_verdicts(scorer if narrow is None else narrow(wanted), traces)
    return [{i: one[i] for i in steps} for one, steps in zip(verdicts, wanted, strict=True)]


def as_list(result: object, who: str, wanted: str) -> list[Any]:
    """Any ordered collection, arrays and generators included."""
    if type(result) is list:
        return result.copy()
    if hasattr(result, "tolist"):
        result = result.tolist()
    if not isinstance(result, Iterable) or isinstance(result, str | bytes | Mapping | Set):
        raise ScorerError(f"{who} gave {reprlib.repr(result)}; it must give {wanted}")
    return list(result)


def checked_score(value: object, bounds: tuple[float, float], who: str) -> float:
    """`value` as a float, if it is a finite number within `bounds`."""
    if hasattr(value, "tolist"):  # a NumPy or torch scalar
        value = value.tolist()
    if not isinstance(value, numbers.Real | Decimal):
        raise ScorerError(f"{who}: the score {reprlib.repr(value)} is not a number")
    try:
        score = float(value)
    except OverflowError:
        score = math.inf
    if not math.isfinite(score):
        kind = "NaN" if math.isnan(score) else "infinite"
        raise ScorerError(f"{who}: the score is {kind}; to abstain, give None (null in a file)")
    low, high = bounds
    if not low <= score <= high:
        raise ScorerError(f"{who}: the score {score!r} is out of its range, {low:g} to {high:g}")
    return score


def _check_trace(info: ScorerInfo, trace: Trace, result: object) -> list[Verdict]:
    who = f"scorer {info.name}{on_trace(trace)}"
    verdicts = as_list(result, who, "a list with one score per step")
    if len(verdicts) != len(trace.steps):
        raise ScorerError(f"{who} gave {len(verdicts)} scores for {len(trace.steps)} steps")
    for i, verdict in enumerate(verdicts):
        if not _is_simple_and_sound(verdict, info.range):
            verdicts[i] = _check_step(info, trace, i, verdict, f"{who}, step {i + 1}")
    return verdicts


def _is_simple_and_sound(verdict: object, bounds: tuple[float, float]) -> bool:
    """Whether it has no more than a score and words, which `_check_step` would let pass."""
    if type(verdict) is not Verdict:
        return False
    score, (low, high) = verdict.score, bounds
    return (
        (score is None or (type(score) is float and low <= score <= high and math.isfinite(score)))
        and type(verdict.reason) is type(verdict.critique) is str
        and type(verdict.suggestion) is type(verdict.failure) is str
        and type(verdict.evidence) is tuple
        and type(verdict.depends_on) is tuple
        and not (verdict.parts or verdict.evidence or verdict.depends_on)
        and verdict.corrected_in is None
    )


def _check_step(info: ScorerInfo, trace: Trace, index: int, given: Any, who: str) -> Verdict:
    verdict = given if isinstance(given, Verdict) else Verdict(given)
    if verdict.score is not None:
        score = checked_score(verdict.score, info.range, who)
        if type(verdict.score) is not float:
            verdict = replace(verdict, score=score)
    if verdict.parts:
        anywhere = (-math.inf, math.inf)
        parts = {
            str(name): None if part is None else checked_score(part, anywhere, f"{who}, {name}")
            for name, part in verdict.parts.items()
        }
        verdict = replace(verdict, parts=parts)
    for name in ("reason", "critique", "suggestion", "failure"):
        if not isinstance(words := getattr(verdict, name), str):
            raise ScorerError(f"{who}: the {name} must be text, not {reprlib.repr(words)}")
    if not all(_is_index(step, 0, index) for step in verdict.depends_on):
        raise ScorerError(f"{who}: depends_on must list earlier steps, counted from 0")
    later = verdict.corrected_in
    if later is not None and not _is_index(later, index, len(trace.steps)):
        raise ScorerError(f"{who}: corrected_in must be this step or a later one, counted from 0")
    if not all(_fits(evidence, trace.steps[index].text) for evidence in verdict.evidence):
        raise ScorerError(f"{who}: evidence must be misstep.Evidence with a span inside the step")
    return verdict


def _is_index(value: object, start: int, stop: int) -> bool:
    return isinstance(value, int) and start <= value < stop


def _fits(evidence: object, text: str) -> bool:
    if not isinstance(evidence, Evidence):
        return False
    start, end = evidence.span
    return _is_index(start, 0, len(text) + 1) and _is_index(end, start, len(text) + 1)
