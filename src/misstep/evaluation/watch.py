"""The `watch` job: a file of rollouts, with each one's reward and the verifier's score."""

import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import chain, groupby, islice
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from misstep.core import (
    Cost,
    Example,
    InputError,
    Listener,
    ScoredTrace,
    Trace,
    setting,
    unit_score,
)
from misstep.credit import score_distinct
from misstep.data import (
    BadRow,
    ReadOptions,
    Record,
    SourcedExample,
    describe,
    is_blank,
    read_examples,
    read_record,
)
from misstep.data.answers import OUTCOME_COLUMNS, OUTCOME_WORDS, known_outcome
from misstep.data.containers import is_sharded, name_of
from misstep.data.layouts import LayoutError, Row
from misstep.data.runner import check_ending, check_files
from misstep.evaluation.config import WatchConfig
from misstep.evaluation.scoring import ScorerRunner
from misstep.evaluation.watcher import WINDOW, WatchedRollout, Watcher, review_rows, write_review
from misstep.scorers import LoadedScorer

UPDATE_COLUMNS = ("update", "global_step", "training_step", "step", "iteration")
REWARD_COLUMNS = ("reward", "rewards", "total_reward", "score")
ROWS_AN_UPDATE = 16
"""How many rows count as one update where no column tells."""
_MAX_BATCH_ROWS, _MIN_WINDOWS, _MIN_WINDOW = 4096, 4, 8


@dataclass(frozen=True, slots=True)
class _Read:
    example: Example
    update: float
    reward: float | None


_Rows: TypeAlias = Generator[_Read, None, None]
_Row = TypeVar("_Row", _Read, WatchedRollout)


class WatchJob:
    """Streams the rollouts, update by update, through the scorers and into a `Watcher`."""

    def __init__(self, config: WatchConfig, listener: Listener) -> None:
        self.config, self._listener = config, listener
        self._path = _rollouts_file(config.rollouts)
        self._scorer = self._runner(config.load_scorer()) if config.scorer else None
        self._verifier = None
        if config.verifier not in (None, ""):
            self._verifier = self._runner(config.load_other(config.verifier))
        self._runners = [runner for runner in (self._scorer, self._verifier) if runner]
        used = [file for runner in self._runners for file in runner.scorer.files]
        outputs = {setting("output"): config.output, setting("report"): config.report}
        check_files(outputs, [self._path, *used])
        check_ending(config.output)
        self.bad_rows = self.unrewarded = 0
        self.has_updates = False
        """Whether a column names each row's update."""

    def estimate(self) -> Cost:
        cost = Cost()
        for batch in _by_update(self._rows()):
            for runner in self._runners:
                cost += runner.likely_cost(read.example for read in batch)
        return cost

    def run(self) -> Watcher:
        """The watcher at the end of the run. The rollouts to review are written or kept."""
        config, first = self.config, list[list[WatchedRollout]]()
        with closing(self._rollouts()) as rollouts:
            updates = _by_update(rollouts)
            # A short file gets shorter windows, or it would have too few to compare.
            while sum(map(len, first)) < _MIN_WINDOWS * WINDOW and (more := next(updates, None)):
                first.append(more)
            size = min(max(sum(map(len, first)) // _MIN_WINDOWS, _MIN_WINDOW), WINDOW)
            watcher = Watcher(
                window=size, margin=config.margin, keep=config.sample, seed=config.seed
            )
            for batch in chain(first, updates):
                watcher.add(batch)
        watcher.flush()
        if not first:
            raise InputError(f"{name_of(self._path)}: no rollout has a reward")
        if config.output is not None:
            write_review(watcher, config.output)
        elif self._listener.keeps_rows:  # making them grades their answers
            self._listener.keep(review_rows(watcher))
        return watcher

    def _runner(self, scorer: LoadedScorer) -> ScorerRunner[ScoredTrace]:
        return ScorerRunner(scorer, _scored, self.config.workers, self._listener)

    def _rollouts(self) -> Generator[WatchedRollout, None, None]:
        low, high = self.config.reward_ends()
        with closing(self._rewarded()) as rows, closing(self._verified(rows)) as verified:
            for read, score in self._listener.tracking(verified):
                if read.reward is None:
                    self.unrewarded += 1
                else:
                    reward = (read.reward - low) / (high - low)
                    yield WatchedRollout(read.example, read.update, reward, score)

    def _rewarded(self) -> _Rows:
        if self._scorer is None:
            yield from self._rows()
            return
        with closing(_score_rows(self._rows(), self._scorer)) as results:
            yield from (replace(read, reward=scored.score) for read, scored in results)

    def _verified(self, rows: _Rows) -> Generator[tuple[_Read, float | None], None, None]:
        if self._verifier is None:
            yield from ((read, _outcome(read.example)) for read in rows)
            return
        verifier = self._verifier.scorer
        with closing(_score_rows(rows, self._verifier)) as results:
            for read, scored in results:
                yield read, _verifier_score(read.example, scored, verifier)

    def _rows(self) -> _Rows:
        options, latest, count = self.config.read_options(), -math.inf, 0
        for row in islice(read_examples(self._path, options), self.config.limit):
            try:
                read = self._read(_example_of(row, options), count)
            except InputError as error:
                if isinstance(error, LayoutError) and not count:
                    raise InputError(f"{row.place}: {error}") from None
                self.bad_rows += 1
                self._listener.warn(f"{row.place}: {error}")
                continue
            if read.update < latest:
                raise InputError(
                    f"{row.place}: update {read.update} follows update {latest}; sort the rows, "
                    f"or name another column with {setting('update_column')}"
                )
            latest, count = read.update, count + 1
            yield read

    def _read(self, example: Example, number: int) -> _Read:
        config, row = self.config, Row(dict(example.fields))
        column = config.update_column or next(iter(row.filled(*UPDATE_COLUMNS)), None)
        update = None if column is None else _number(*row.flagged(column, setting("update_column")))
        if update is None and self.has_updates:
            raise InputError("the row names no update, though earlier ones do")
        self.has_updates |= update is not None
        if update is None:
            update = number // ROWS_AN_UPDATE + 1
        reward = None if self._scorer else _reward(row, config.reward_column)
        return _Read(example, int(update) if update == int(update) else update, reward)


def _rollouts_file(path: Path) -> Path:
    """`path`, or the samples in it if it is the folder of a `misstep rl` run."""
    if not path.is_dir() or is_sharded(path):
        return path
    if not (path / "samples.jsonl").exists():
        raise InputError(f"{path}: give a file of rollouts, or the folder of a `misstep rl` run")
    return path / "samples.jsonl"


def _by_update(rows: Iterable[_Row]) -> Iterator[list[_Row]]:
    for _, members in groupby(rows, lambda row: row.update):
        while batch := list(islice(members, _MAX_BATCH_ROWS)):
            yield batch


def _score_rows(
    rows: Iterable[_Read], runner: ScorerRunner[ScoredTrace]
) -> Generator[tuple[_Read, ScoredTrace], None, None]:
    """Each row with its scores. A policy repeats itself, so an update's equal traces share them."""
    scorer = runner.scorer
    shares = not scorer.is_stored  # equal traces may have unequal stored scores

    def with_slots() -> Iterator[tuple[_Read, list[ScoredTrace], bool]]:
        """Each row, the list that will hold its result, and whether it is the first with it."""
        for batch in _by_update(rows):
            slots: dict[Trace, list[ScoredTrace]] = {}
            for read in batch:
                slot = own = list[ScoredTrace]()
                if shares:
                    slot = slots.setdefault(replace(scorer.trace_of(read.example), id=""), own)
                yield read, slot, slot is own

    def to_score(item: tuple[_Read, list[ScoredTrace], bool]) -> Example:
        """A repeat keeps its place in the stream as a trace without steps, which costs nothing."""
        example, is_first = item[0].example, item[2]
        return example if is_first else replace(example, trace=replace(example.trace, steps=()))

    with closing(runner.paired(with_slots(), to_score)) as results:
        for (read, slot, is_first), scored in results:
            if is_first:
                slot.append(scored)
            yield read, slot[0]


def _scored(scorer: LoadedScorer, examples: Sequence[Example]) -> list[ScoredTrace]:
    if scorer.is_stored:  # one at a time, since equal traces may have unequal scores
        return [score_distinct([example], scorer)[0] for example in examples]
    return score_distinct(examples, scorer)


def verify(examples: Sequence[Example], verifier: LoadedScorer | None) -> list[float | None]:
    """The verifier's score of each rollout, from 0 to 1. By default, whether it is right."""
    if verifier is None:
        return list(map(_outcome, examples))
    pairs = zip(examples, _scored(verifier, examples), strict=True)
    return [_verifier_score(example, scored, verifier) for example, scored in pairs]


def _verifier_score(example: Example, scored: ScoredTrace, verifier: LoadedScorer) -> float | None:
    if _is_unfinished(example):
        return 0.0
    # The steps that a verifier did read cannot vouch for one that it failed on.
    if scored.score is None or (scored.failed_steps and scored.first_uncorrected_error is None):
        return None
    return unit_score(scored.score, verifier.info.range)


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


def empty_rollout(bad: BadRow, options: ReadOptions) -> Example | None:
    """The rollout of a row that is bad only because the policy wrote nothing; otherwise None."""
    blank = bad.blank
    if blank is None:  # a stored error row may have only its cells
        again = read_record(Record(bad.place, dict(bad.fields)), 0, options)[:1]
        blank = next((one.blank for one in again if isinstance(one, BadRow)), None)
    return blank and replace(blank, trace=replace(blank.trace, id=bad.id), fields=bad.fields)


def _example_of(row: SourcedExample | BadRow, options: ReadOptions) -> Example:
    if isinstance(row, SourcedExample):
        return row.example
    if (empty := empty_rollout(row, options)) is None:
        raise InputError(row.message)
    return empty


def _reward(row: Row, column: str | None) -> float | None:
    if column := column or next(iter(row.present(*REWARD_COLUMNS)), None):
        return _number(*row.flagged(column, setting("reward_column")))
    if "step_rewards" in row.cells and isinstance(steps := row.structure("step_rewards"), list):
        parts = [_number("step_rewards", one) for one in (row.get("trace_reward"), *steps)]
        return sum(part or 0.0 for part in parts)
    raise LayoutError(
        f"no reward found; {row.list_columns()}. Name the one that holds it with "
        f"{setting('reward_column')}, or have it computed with {setting('scorer')}"
    )


def _number(column: str, value: Any) -> float | None:
    if is_blank(value):
        return None
    with suppress(TypeError, ValueError, OverflowError):
        if abs(number := float(value)) < 1e100:  # so that no sum overflows
            return number
    hint = "; write it with a decimal point" * (isinstance(value, str) and "," in value)
    raise InputError(f"{column!r} must be a finite number, not {describe(value)}{hint}")
