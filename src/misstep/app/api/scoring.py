"""Scoring from Python: one trace, alone or under asyncio."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from misstep.app.api.arguments import example_of
from misstep.app.api.results import Result, result_of

if TYPE_CHECKING:
    from misstep.core.trace import Example, TraceId
    from misstep.scorers.loaded import LoadedScorer
    from misstep.scorers.specs import RuleFiles, Scorers


def load_scorer(
    scorer: Scorers = "checks",
    *,
    aggregate: str | None = None,
    weights: Sequence[float] | None = None,
    threshold: float | None = None,
    run_code: bool = False,
    rules: RuleFiles = (),
    ensemble: str | None = None,
    outcome_scorer: Scorers | None = None,
    combine: str | None = None,
) -> LoadedScorer:
    """A scorer with its settings, loaded once, to give as `scorer=` any number of times.

    A setting that a later call gives wins, for that call, except `run_code`. The arguments are
    those of `score`, and these three.

    Args:
        ensemble: How a list of scorers is combined: mean, min, mean-less-spread or log-odds. Any
            checks and rules among them veto the result.
        outcome_scorer: A scorer of whole solutions, to combine with the step scorer.
        combine: How those two are combined: cascade (the default), `filter,threshold=T` or
            `sum,weight=W`.
    """
    from misstep.data.runner.paths import small_digests
    from misstep.scorers import specs

    loaded = specs.load_scorer(
        scorer,
        ensemble=ensemble,
        rules=rules,
        aggregate=aggregate,
        weights=weights,
        threshold=threshold,
        outcome_scorer=outcome_scorer,
        combine=combine,
        run_code=run_code,
    )
    if loaded.digests is None and loaded.files:
        return replace(loaded, digests=small_digests(loaded.files))
    return loaded


def _load(
    scorer: Scorers, aggregate: Any, weights: Any, threshold: Any, run_code: bool, rules: RuleFiles
) -> LoadedScorer:
    settings = {"aggregate": aggregate, "weights": weights, "threshold": threshold}
    return load_scorer(scorer, run_code=run_code, rules=rules, **settings)


def score(
    problem: str | Iterable[Mapping[str, Any]],
    steps_or_text: str | Iterable[str] | Iterable[Mapping[str, Any]] | None = None,
    *,
    answer: Any = None,
    scorer: Scorers = "checks",
    aggregate: str | None = None,
    weights: Sequence[float] | None = None,
    threshold: float | None = None,
    split: str = "auto",
    min_step_chars: int = 0,
    id: TraceId = "",
    run_code: bool = False,
    tools: Sequence[Mapping[str, Any] | str] | None = None,
    rules: RuleFiles = (),
    passages: str | Iterable[str] = (),
    gold: str | Iterable[str] | None = None,
) -> Result:
    """Give every step of one solution or run a score and a reason. Safe to call from any thread.

    >>> score("What is 14 × 6?", ["14 × 6 = 86"]).first_error
    0

    Args:
        problem: What was asked. Or, with no second argument, the messages of a chat or a run.
        steps_or_text: The steps, one text to split into steps, or the messages that followed.
        answer: The reference answer, by which the result's `correct` is decided.
        scorer: A spec such as `"prm:FOLDER"`, a `Scorer`, a function `(problem, steps) -> scores`,
            or what `load_scorer` gave. In a list with another scorer, `"checks"` veto it.
        aggregate: min, product, last, mean or weighted. The default follows the scorer's meaning.
        weights: One per step, for the weighted aggregate.
        threshold: A step that scores below this is a fault. By default, the middle of the range.
        split: The rule by which a text is split into steps.
        min_step_chars: When a text is split, shorter steps are merged with a neighbour.
        id: The id under which a `file:` scorer finds this trace.
        run_code: Let the scorer run programs, in a bubblewrap sandbox.
        tools: The tools that were offered, as they were sent to the model, or their names.
        rules: A rules file, or several. A step that breaks a rule is a fault.
        passages: Texts on which the steps should rest.
        gold: A solution known to be right, for a scorer that reads references.

    Raises:
        MisstepError: If the input or a setting is wrong, or the scorer fails.
    """
    example = example_of(
        problem, steps_or_text, answer, split, min_step_chars, id, tools, passages, gold
    )
    return _results(_load(scorer, aggregate, weights, threshold, run_code, rules), [example])[0]


async def ascore(
    problem: str | Iterable[Mapping[str, Any]],
    steps_or_text: str | Iterable[str] | Iterable[Mapping[str, Any]] | None = None,
    *,
    answer: Any = None,
    scorer: Scorers = "checks",
    aggregate: str | None = None,
    weights: Sequence[float] | None = None,
    threshold: float | None = None,
    split: str = "auto",
    min_step_chars: int = 0,
    id: TraceId = "",
    run_code: bool = False,
    tools: Sequence[Mapping[str, Any] | str] | None = None,
    rules: RuleFiles = (),
    passages: str | Iterable[str] = (),
    gold: str | Iterable[str] | None = None,
) -> Result:
    """`score`, without blocking the event loop.

    Calls that overlap in time and name the same scorer and settings are scored in batches. One
    that fails or is cancelled leaves the others alone.
    """
    from misstep.app.api.batching import score_in_batch

    settings = (scorer, aggregate, weights, threshold, run_code, rules)
    given = (problem, steps_or_text, answer, split, min_step_chars, id, tools, passages, gold)
    load, example = partial(_load, *settings), partial(example_of, *given)
    return await score_in_batch(settings, load, example, _results)


def _results(loaded: LoadedScorer, examples: Sequence[Example]) -> list[Result]:
    from misstep.data.stored.scored import as_read
    from misstep.scorers.jobs.score import ScoringJob

    job, reads = ScoringJob(loaded), loaded.info.reads_references
    traces = [
        one.trace_for(reads_references=reads and (one.answer, one.gold) != (None, None))
        for one in examples
    ]
    pairs = zip(examples, loaded.score(traces), strict=True)
    return [result_of(job.row(as_read(example), scored), scored) for example, scored in pairs]
