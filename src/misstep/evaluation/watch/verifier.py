"""The second opinion on a rollout, from 0 to 1."""

from collections.abc import Sequence
from dataclasses import replace

from misstep.core.aggregation import unit_score
from misstep.core.scored import ScoredTrace
from misstep.core.trace import Example
from misstep.credit.responses import score_distinct
from misstep.data.answers.correctness import OUTCOME_COLUMNS, OUTCOME_WORDS, known_outcome
from misstep.data.layouts.row import Row
from misstep.scorers.loaded import LoadedScorer
from misstep.scorers.recipe import is_stored
from misstep.scorers.stored import showing_columns


def trace_scores(examples: Sequence[Example], recipe: LoadedScorer) -> list[float | None]:
    return [one.score for one in _scored(examples, recipe)]


def _scored(examples: Sequence[Example], recipe: LoadedScorer) -> list[ScoredTrace]:
    if not is_stored(recipe):
        return score_distinct(examples, recipe)
    with showing_columns(examples):  # one at a time, since equal traces may have unequal scores
        return [score_distinct([example], recipe)[0] for example in examples]


def verify(examples: Sequence[Example], verifier: LoadedScorer | None) -> list[float | None]:
    """With no verifier, whether the final answer is right."""
    if verifier is None:
        return list(map(_outcome, examples))
    bounds = verifier.scorer.info.range
    scores = [  # the steps that a verifier did read cannot vouch for one that it failed on
        None if one.failed_steps and one.first_uncorrected_error is None else one.score
        for one in _scored(examples, verifier)
    ]
    return [
        0.0 if _is_unfinished(example) else None if score is None else unit_score(score, bounds)
        for example, score in zip(examples, scores, strict=True)
    ]


def _is_unfinished(example: Example) -> bool:
    cut_off = Row(dict(example.fields)).get("cut_off")
    return not example.trace.steps or bool(OUTCOME_WORDS.get(str(cut_off).strip().lower()))


def _outcome(example: Example) -> float | None:
    row = Row(dict(example.fields))
    stated = {name: row.get(name) for name in OUTCOME_COLUMNS}  # however the header is spelt
    outcome = known_outcome(replace(example, fields=stated))
    if outcome is None and not example.answer:
        return None
    # An undecided answer is not a right one, or a policy could hide behind unreadable ones.
    return float(bool(outcome) and not _is_unfinished(example))
