"""The base class of Misstep's scorers, and the checks on what any scorer returns.

A scorer that breaks its contract raises `ScorerError`, so that a bug is never read as a score of 0.
"""

import math
import numbers
import reprlib
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from decimal import Decimal
from typing import Any

from misstep.core.budget import Cost
from misstep.core.errors import ModelError, ScorerError, UsageError
from misstep.core.scorer import Evidence, Meaning, Scorer, ScorerInfo, Verdict
from misstep.core.settings import setting
from misstep.core.trace import Trace

_MEANINGS = tuple(Meaning)


class BaseScorer:
    """A `Scorer` with a default for every optional member. Users' scorers are `adapted` to it."""

    info: ScorerInfo
    takes_batches = True
    """False if it scores one trace at a time, so that a batch would save nothing."""
    is_binding = False
    """Whether its faults are breaches of the user's rules, which nothing makes up for."""

    def score(self, traces: Sequence[Trace]) -> Sequence[Sequence[Verdict]]:
        raise NotImplementedError

    def why_no_scores(self, trace: Trace) -> str | None:
        """Why it cannot score `trace` at all, such as an id that its file lacks; or None."""
        return None

    @property
    def may_refuse(self) -> bool:
        """Whether `why_no_scores` ever gives a reason, and so is worth asking."""
        return type(self).why_no_scores is not BaseScorer.why_no_scores

    def likely_cost(self, traces: Sequence[Trace]) -> Cost:
        """The calls and tokens of language models that scoring `traces` is likely to take."""
        return Cost()

    def only_for(self, wanted: Sequence[Sequence[int]]) -> "BaseScorer":
        """A scorer for one batch, whose verdicts will be read only on the `wanted` steps."""
        return self

    def with_cells(self, trace: Trace, row: Mapping[str, Any], /) -> Trace:
        """`trace`, carrying those cells of its `row` that this scorer reads."""
        return trace


class AdaptedScorer(BaseScorer):
    """A user's object with `info` and `score`, and whichever optional members it defines.

    Those are `takes_batches`, `has_scores(trace)`, `why_no_scores(trace)`, `likely_cost(traces)`
    and `only_for(wanted)`. Like `score`, they see references only if `info` asks for them.
    """

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self.info = scorer, checked_info(scorer)
        self.takes_batches = bool(getattr(scorer, "takes_batches", True))
        self._has_scores, self._why_no_scores, self._likely_cost, self._only_for = (
            getattr(scorer, name, None)
            for name in ("has_scores", "why_no_scores", "likely_cost", "only_for")
        )

    def score(self, traces: Sequence[Trace]) -> Sequence[Sequence[Verdict]]:
        return self._scorer.score(traces)

    def why_no_scores(self, trace: Trace) -> str | None:
        if self._has_scores is None:
            return None
        [shown] = shown_to(self, [trace])
        with blaming(self.info.name, on_trace(trace)):
            if self._has_scores(shown):
                return None
            cause = None if self._why_no_scores is None else self._why_no_scores(shown)
        return cause or no_scores_for(self.info, trace)

    @property
    def may_refuse(self) -> bool:
        return self._has_scores is not None

    def likely_cost(self, traces: Sequence[Trace]) -> Cost:
        if self._likely_cost is None:
            return Cost()
        with blaming(self.info.name, " to estimate its cost"):
            cost: Cost = Cost() + self._likely_cost(shown_to(self, traces))
        return cost

    def only_for(self, wanted: Sequence[Sequence[int]]) -> BaseScorer:
        if self._only_for is None:
            return self
        with blaming(self.info.name):
            return type(self)(self._only_for(wanted))


def adapted(scorer: Scorer) -> BaseScorer:
    """`scorer` as a `BaseScorer`."""
    return scorer if isinstance(scorer, BaseScorer) else AdaptedScorer(scorer)


def no_scores_for(info: ScorerInfo, trace: Trace) -> str:
    """The usual reason of `why_no_scores`."""
    return f"scorer {info.name} has no scores for the id {trace.id}"


def shown_to(scorer: Scorer, traces: Sequence[Trace]) -> Sequence[Trace]:
    """`traces` without their references, unless `scorer` declares that it reads them."""
    for trace in traces:
        if trace.reference is not None and not scorer.info.reads_references:
            return [replace(one, reference=None) for one in traces]
    return traces


def refuse_references(scorer: Scorer, job: str) -> None:
    """Raise UsageError if `scorer` reads references, for a job that is graded against them."""
    if scorer.info.reads_references:
        raise UsageError(
            f"scorer {scorer.info.name} reads references, so {job} cannot use it: it would be "
            f"guided by the answers that it is graded on. Name another {setting('scorer')}"
        )


def checked_info(scorer: Scorer) -> ScorerInfo:
    """The `info` of `scorer`. Raises ScorerError if its type, meaning or range is wrong."""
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
    """A context that turns what a scorer's own code raises into an error that names the scorer.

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
    """The words " on trace ID" for a message, or nothing if the trace has no id."""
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


def as_list(result: object, who: str, wanted: str) -> list[Any]:
    """`result` as a list, if it is an ordered collection, an array or a generator."""
    if type(result) is list:
        return result.copy()
    if hasattr(result, "tolist"):
        result = result.tolist()
    if not isinstance(result, Iterable) or isinstance(result, str | bytes | Mapping | Set):
        raise ScorerError(f"{who} gave {reprlib.repr(result)}; it must give {wanted}")
    return list(result)


def step_list(result: object, info: ScorerInfo, trace: Trace) -> list[Any]:
    """What a scorer gave for one trace, as a new list."""
    if type(result) is list:  # the usual case, which should not pay for an error's words
        return result.copy()
    return as_list(result, _who(info, trace), "a list with one score per step")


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
    verdicts = step_list(result, info, trace)
    if len(verdicts) != len(trace.steps):
        who = _who(info, trace)
        raise ScorerError(f"{who} gave {len(verdicts)} scores for {len(trace.steps)} steps")
    for i, verdict in enumerate(verdicts):
        if not _is_simple_and_sound(verdict, info.range):
            verdicts[i] = _check_step(info, trace, i, verdict, f"{_who(info, trace)}, step {i + 1}")
    return verdicts


def _who(info: ScorerInfo, trace: Trace) -> str:
    return f"scorer {info.name}{on_trace(trace)}"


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
