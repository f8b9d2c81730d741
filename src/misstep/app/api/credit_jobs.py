"""The functions of the jobs that turn scores into something to train on: credit and pairs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from misstep.app.api.job_results import RowsResult
from misstep.app.api.jobs import job_function
from misstep.core import counted, setting
from misstep.credit import CreditConfig
from misstep.training.pairs import PairsConfig

if TYPE_CHECKING:
    from misstep.credit import CreditJob
    from misstep.training.pairs import PairsJob


class CreditResult(RowsResult):
    """The scored rows with their `advantages`, and counts of what was assigned."""

    traces: int
    problems: int
    steps: int
    positive_steps: int
    """Steps whose advantage is above 0."""
    negative_steps: int
    flat_problems: int
    """Problems in which every advantage is 0."""
    lone_problems: int
    """Problems with one trace, and so no baseline."""
    dropped: dict[str, int]
    """How many traces each gate dropped."""
    no_outcome: int
    """Traces with no outcome."""
    undecided: int
    """Answers that could not be graded, and count as wrong."""
    cut_off: int
    """Traces that were stopped at a length limit, and count as wrong."""
    gram_entropy: float | None
    """Under HICRA, how varied the planning grams are, in nats."""
    _grams: tuple[int, int]
    """How often planning grams are used, and how many of them."""
    _reads_outcomes: bool
    _is_unfocused: bool

    def to_dict(self) -> dict[str, Any]:
        return _public_fields(self)

    def _blocks(self) -> Iterator[str]:
        above, below = self.positive_steps, self.negative_steps
        yield f"{counted(self.traces, 'trace')} of {counted(self.problems, 'problem')}"
        yield f"Steps: {above:,} above 0, {below:,} below, {self.steps - above - below:,} at 0"
        if self.gram_entropy is not None:
            uses, grams = counted(self._grams[0], "use"), self._grams[1]
            yield f"Planning grams: {uses} of {grams:,}, with an entropy of {self.gram_entropy:.4f}"
        notes = {
            "Problems in which every advantage is 0": self.flat_problems,
            "Problems with one trace, and so no baseline": self.lone_problems,
            **{f"Traces dropped by the {gate} gate": n for gate, n in self.dropped.items()},
            "Bad rows, of which only empty solutions get advantages": self.bad_rows,
        }
        if self._reads_outcomes:
            notes |= {
                "Traces with no outcome": self.no_outcome,
                "Undecided answers, counted as wrong": self.undecided,
                "Traces that were cut off, counted as wrong": self.cut_off,
            }
        yield from (f"{note}: {number:,}" for note, number in notes.items() if number)
        if self._is_unfocused:
            yield (
                f"To train on this, add {setting('policy', 'MODEL')}: penalties then fall only on "
                "refuted values"
            )


@job_function(CreditConfig)
def assign_credit(job: "CreditJob") -> CreditResult:
    """Add an advantage for every step to scored traces, comparing the traces of each problem.

    By default a step gets its trace's outcome less the problem's mean, and a fault gets less. The
    result iterates over the rows of `misstep credit`, in the order of the input.
    """
    from misstep.credit import gram_entropy

    counts = job.run()
    totals = counts.totals
    return CreditResult(
        traces=totals["traces"],
        problems=totals["problems"],
        steps=totals["steps"],
        positive_steps=totals["raised"],
        negative_steps=totals["lowered"],
        flat_problems=int(totals["flat"]),
        lone_problems=int(totals["alone"]),
        dropped=dict(counts.dropped),
        no_outcome=totals["no_outcome"],
        undecided=totals["undecided"],
        cut_off=totals["cut_off"],
        gram_entropy=gram_entropy(counts.grams),
        bad_rows=totals["bad_rows"],
        output=job.output,
        _grams=(counts.grams.total(), len(counts.grams)),
        _reads_outcomes=job.method.reads_outcomes,
        _is_unfocused=totals["unfocused"] > 0,
    )


class PairsResult(RowsResult):
    """Preference pairs as rows in TRL's layout, and counts of how they were chosen."""

    level: str
    """Whether whole traces or single steps were paired."""
    pairs: int
    problems: int
    paired_problems: int
    """Problems that gave at least one pair."""
    decided_by: dict[str, int]
    """How many pairs were decided by `correct`, by `score` and by `confidence`."""
    against_scores: int
    """Pairs in which the right answer was chosen over the better score."""
    left_out: dict[str, int]
    """Counts of rows, traces, pairs and problems, such as `traces that did not finish`."""
    _left_out: tuple[str, ...]
    _has_unfinished: bool

    def to_dict(self) -> dict[str, Any]:
        return _public_fields(self)

    def _blocks(self) -> Iterator[str]:
        deciders = ", ".join(f"{count:,} by {name}" for name, count in self.decided_by.items())
        yield (
            f"{counted(self.pairs, f'{self.level} pair')} from {self.paired_problems:,} of "
            f"{counted(self.problems, 'problem')}{deciders and ': '}{deciders}"
        )
        if self.against_scores:
            against = counted(self.against_scores, "pair")
            yield f"In {against} the right answer was chosen over the better score"
        bad = [counted(self.bad_rows, "bad row")] if self.bad_rows else []
        if left_out := [*bad, *self._left_out]:
            yield f"Left out: {', '.join(left_out)}"
        if not self.pairs and self._has_unfinished:
            yield f"{setting('level', 'step')} also pairs the branches that did not finish"


@job_function(PairsConfig)
def pairs(job: "PairsJob") -> PairsResult:
    """Make preference pairs from scored traces or search trees: prompt, chosen and rejected.

    The result iterates over the rows of `misstep pairs`, which TRL's `DPOTrainer` takes.
    """
    from misstep.training.pairs import UNFINISHED

    counts = job.run()
    left_out = [(noun, why, number) for (noun, why), number in counts.left_out.items() if number]
    return PairsResult(
        level=job.config.level,
        pairs=counts.pairs.total(),
        problems=counts.problems,
        paired_problems=counts.paired_problems,
        decided_by=dict(sorted(counts.pairs.items())),
        against_scores=counts.against_scores,
        left_out={f"{noun}s {why}": number for noun, why, number in left_out},
        bad_rows=counts.bad_rows,
        output=job.output,
        _left_out=tuple(f"{counted(number, noun)} {why}" for noun, why, number in left_out),
        _has_unfinished=counts.left_out[UNFINISHED] > 0,
    )


def _public_fields(result: RowsResult) -> dict[str, Any]:
    names = (name for name in type(result).__annotations__ if not name.startswith("_"))
    return {name: getattr(result, name) for name in (*names, "bad_rows")}
