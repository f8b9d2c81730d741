"""A file of rollouts, read update by update."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from misstep.core.aggregation import unit_score
from misstep.core.budget import Cost
from misstep.core.errors import InputError, UsageError
from misstep.core.scored import ScoredTrace
from misstep.core.trace import Example
from misstep.credit.responses import score_distinct
from misstep.data.answers.correctness import OUTCOME_COLUMNS, OUTCOME_WORDS, known_outcome
from misstep.data.containers.shards import is_sharded
from misstep.data.layouts.row import LayoutError, Row
from misstep.data.reader import read_examples, read_record
from misstep.data.records import BadRow, ReadOptions, Record, SourcedExample
from misstep.data.values import describe, is_blank
from misstep.evaluation.watcher import WINDOW, Rollout, Watcher
from misstep.scorers.loaded import LoadedScorer
from misstep.scorers.recipe import is_stored
from misstep.scorers.stored import showing_columns

# MERGED, fold this into the docstring or drop it:
# The second opinion on a rollout, from 0 to 1.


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


# Rollouts in which the policy wrote nothing: bad rows to `score`, but worth watching.


def empty_rollout(bad: BadRow, options: ReadOptions) -> Example | None:
    """None if the row is bad in another way."""
    blank = bad.blank
    if blank is None:  # a stored error row may have only its cells
        again = read_record(Record(bad.place, dict(bad.fields)), 0, options)[:1]
        blank = next((one.blank for one in again if isinstance(one, BadRow)), None)
    return blank and replace(blank, trace=replace(blank.trace, id=bad.id), fields=bad.fields)


# A file of rollouts, read update by update.


UPDATE_COLUMNS = ("update", "global_step", "training_step", "step", "iteration")
REWARD_COLUMNS = ("reward", "rewards", "total_reward", "score")
ROWS_AN_UPDATE = 16
"""Where no column tells the update."""
_AT_ONCE, _LEAST_WINDOWS, _LEAST_WINDOW = 4096, 4, 8


@dataclass(frozen=True, slots=True)
class Source:
    path: Path
    options: ReadOptions
    limit: int | None
    scorer: LoadedScorer | None
    """Gives the reward, if no column does."""
    verifier: LoadedScorer | None
    reward_column: str | None
    update_column: str | None
    reward_range: tuple[float, float]


@dataclass(frozen=True, slots=True)
class _Read:
    example: Example
    update: float
    reward: float | None


def rollouts_file(path: Path) -> Path:
    """The folder of `misstep rl` stands for its samples."""
    if not path.is_dir() or is_sharded(path):
        return path
    if not (path / "samples.jsonl").exists():
        raise InputError(f"{path}: give a file of rollouts, or the folder of a `misstep rl` run")
    return path / "samples.jsonl"


def read_range(text: str) -> tuple[float, float]:
    with suppress(ValueError):
        low, high = map(float, text.split(":"))
        if low < high and math.isfinite(high - low):
            return low, high
    raise UsageError(f"write --reward-range as LOW:HIGH, like -1:1, not {text!r}")


class Reader:
    def __init__(self, source: Source, on_problem: Callable[[str], None]) -> None:
        self._source, self._on_problem = source, on_problem
        self.bad_rows = self.unrewarded = 0
        self.has_updates = False

    def likely_cost(self) -> Cost:
        cost = Cost()
        for batch in self._updates():
            for recipe in filter(None, (self._source.scorer, self._source.verifier)):
                cost += recipe.likely_cost([one.example.with_reference() for one in batch])
        return cost

    def watch(self, on_progress: Callable[[int], None], **settings: Any) -> Watcher:
        updates, first = self._rollouts(on_progress), list[list[Rollout]]()
        # A short file gets shorter windows, or it would have too few to compare.
        while sum(map(len, first)) < _LEAST_WINDOWS * WINDOW and (more := next(updates, None)):
            first.append(more)
        size = min(max(sum(map(len, first)) // _LEAST_WINDOWS, _LEAST_WINDOW), WINDOW)
        watcher = Watcher(window=size, **settings)
        for part in first, updates:
            for rollouts in part:
                watcher.add(rollouts)
        watcher.flush()
        if not first:
            raise InputError(f"{self._source.path}: no rollout has a reward")
        return watcher

    def _rollouts(self, on_progress: Callable[[int], None]) -> Iterator[list[Rollout]]:
        source, (low, high) = self._source, self._source.reward_range
        for batch in self._updates():
            examples, rewards = [one.example for one in batch], [one.reward for one in batch]
            if source.scorer is not None:
                rewards = trace_scores(examples, source.scorer)
            self.unrewarded += rewards.count(None)
            found = zip(batch, rewards, verify(examples, source.verifier), strict=True)
            rollouts = [
                Rollout(one.example, one.update, (reward - low) / (high - low), verified)
                for one, reward, verified in found
                if reward is not None
            ]
            on_progress(len(batch))
            if rollouts:
                yield rollouts

    def _updates(self) -> Iterator[list[_Read]]:
        for _, members in groupby(self._rows(), lambda one: one.update):
            while batch := list(islice(members, _AT_ONCE)):
                yield batch

    def _rows(self) -> Iterator[_Read]:
        source, latest, count = self._source, -math.inf, 0
        for row in islice(read_examples(source.path, source.options), source.limit):
            try:
                read = self._read(_example_of(row, source.options), count)
            except InputError as error:
                if isinstance(error, LayoutError) and not count:
                    raise InputError(f"{row.place}: {error}") from None
                self.bad_rows += 1
                self._on_problem(f"{row.place}: {error}")
                continue
            if read.update < latest:
                raise InputError(
                    f"{row.place}: update {read.update} follows update {latest}; sort the rows, "
                    "or name another column with --update-column"
                )
            latest, count = read.update, count + 1
            yield read

    def _read(self, example: Example, number: int) -> _Read:
        source, row = self._source, Row(dict(example.fields))
        column = source.update_column or next(iter(row.filled(*UPDATE_COLUMNS)), None)
        update = None if column is None else _number(*row.flagged(column, "--update-column"))
        if update is None and self.has_updates:
            raise InputError("the row names no update, though earlier ones do")
        self.has_updates |= update is not None
        if update is None:
            update = number // ROWS_AN_UPDATE + 1
        reward = None if source.scorer else _reward(row, source.reward_column)
        return _Read(example, int(update) if update == int(update) else update, reward)


def _example_of(row: SourcedExample | BadRow, options: ReadOptions) -> Example:
    if isinstance(row, SourcedExample):
        return row.example
    if (empty := empty_rollout(row, options)) is None:
        raise InputError(row.message)
    return empty


def _reward(row: Row, column: str | None) -> float | None:
    if column := column or next(iter(row.present(*REWARD_COLUMNS)), None):
        return _number(*row.flagged(column, "--reward-column"))
    if "step_rewards" in row.cells and isinstance(steps := row.structure("step_rewards"), list):
        parts = [_number("step_rewards", one) for one in (row.get("trace_reward"), *steps)]
        return sum(part or 0.0 for part in parts)
    raise LayoutError(
        f"no reward found; {row.list_columns()}. Name the one that holds it with --reward-column, "
        "or have it computed with --scorer"
    )


def _number(column: str, value: Any) -> float | None:
    if is_blank(value):
        return None
    with suppress(TypeError, ValueError, OverflowError):
        if abs(number := float(value)) < 1e100:  # so that no sum overflows
            return number
    hint = "; write it with a decimal point" * (isinstance(value, str) and "," in value)
    raise InputError(f"{column!r} must be a finite number, not {describe(value)}{hint}")
