"""Scoring from Python: one trace, alone or under asyncio."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from misstep.app.api.arguments import example_of
from misstep.app.api.results import Result, result_of

if TYPE_CHECKING:
    from misstep.core.trace import Example, TraceId
    from misstep.scorers.loaded import LoadedScorer
    from misstep.scorers.specs import ScorerSpec

    Scorers: TypeAlias = ScorerSpec | Sequence[ScorerSpec]
    RuleFiles: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def load_scorer(
    scorer: Scorers = "checks",
    *,
    aggregate: str | None = None,
    weights: Sequence[float] | None = None,
    threshold: float | None = None,
    run_code: bool = False,
    rules: RuleFiles = (),
) -> LoadedScorer:
    """A scorer with its settings, loaded once, to give as `scorer=` any number of times.

    The arguments are those of `score`. A setting that a later call gives wins, for that call.
    """
    from misstep.data.runner.paths import small_digests
    from misstep.scorers import specs

    listed = [scorer] if isinstance(scorer, str) or not isinstance(scorer, Sequence) else scorer
    recipe = specs.load_scorer(
        listed, aggregate=aggregate, weights=weights, threshold=threshold, run_code=run_code
    )
    files = [rules] if isinstance(rules, str | os.PathLike) else rules or ()
    recipe = specs.with_rules(recipe, files)
    if recipe.digests is None and recipe.files:
        return replace(recipe, digests=small_digests(recipe.files))
    return recipe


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
        scorer: A spec as for `--scorer`, a `Scorer`, a function `(problem, steps) -> scores`, or
            what `load_scorer` gave.
            With a list of `"checks"` and another scorer, the checks veto the other.
        aggregate: min, product, last, mean or weighted. The default follows the scorer's meaning.
        weights: One per step, for the weighted aggregate.
        threshold: A step that scores below this is a fault. By default, the middle of the range.
        split: The rule by which a text is split, as for `--split`.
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


def _results(recipe: LoadedScorer, examples: Sequence[Example]) -> list[Result]:
    from misstep.data.stored.scored import as_read
    from misstep.scorers.jobs.score import ScoringJob

    job, reads = ScoringJob(recipe), recipe.scorer.info.reads_references
    traces = [
        one.trace_for(reads_references=reads and (one.answer, one.gold) != (None, None))
        for one in examples
    ]
    pairs = zip(examples, recipe.score(traces), strict=True)
    return [result_of(job.row(as_read(example), scored), scored) for example, scored in pairs]
