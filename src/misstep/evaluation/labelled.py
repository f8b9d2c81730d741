"""Reading labelled files: the rows that can be measured, and an account of the others.

Axes: T traces.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from misstep.core import Example, InputError, UsageError, setting
from misstep.data import BadRow, ReadOptions, read_examples
from misstep.data.containers import name_of
from misstep.data.runner import distinct_names, expand_folders, id_prefixes
from misstep.scorers import LoadedScorer

Cause: TypeAlias = Literal["no_scores", "unlabelled", "bad"]
Warn: TypeAlias = Callable[[str], None]

_MAX_NAMED = 100


@dataclass(slots=True)
class LeftOutRows:
    """For each cause, how many rows were left out, and the places of the first of them."""

    counts: dict[Cause, int] = field(default_factory=lambda: dict.fromkeys(get_args(Cause), 0))
    named: dict[Cause, list[str]] = field(
        default_factory=lambda: {cause: [] for cause in get_args(Cause)}
    )

    def add(self, cause: Cause, place: str) -> None:
        self.counts[cause] += 1
        if self.counts[cause] <= _MAX_NAMED:
            self.named[cause].append(place)


@dataclass(frozen=True, slots=True)
class LabelledFile:
    """One input of a job that reads step labels."""

    path: Path
    name: str
    """Short, and distinct among the job's inputs."""
    id_prefix: str
    options: ReadOptions
    limit: int | None

    def examples(
        self, scorers: Sequence[LoadedScorer], left_out: LeftOutRows, warn: Warn
    ) -> Iterator[Example]:
        """The labelled rows that all of `scorers` can score. The rest are added to `left_out`."""
        has_labels = False
        rows = read_examples(self.path, self.options, id_prefix=self.id_prefix)
        for row in islice(rows, self.limit):
            if isinstance(row, BadRow):
                left_out.add("bad", row.place)
                warn(str(row))
            elif all(label is None for label in row.example.labels or ()):
                left_out.add("unlabelled", row.place)
            else:
                has_labels = True
                if _has_scores(row.example, row.place, scorers, left_out, warn):
                    yield row.example
        if not has_labels:
            raise no_labels_error(self.path)
        # Held back until now, so that a file without any labels gets one message, not one a row.
        for place in left_out.named["unlabelled"]:
            warn(f"{place}: no step labels, so the row is left out")
        if unnamed := left_out.counts["unlabelled"] - len(left_out.named["unlabelled"]):
            warn(f"{name_of(self.path)}: {unnamed:,} more rows have no step labels")


def labelled_files(
    paths: Sequence[Path], options: ReadOptions, limit: int | None
) -> list[LabelledFile]:
    """A folder stands for its data files, and a file that is named twice counts once."""
    files = list(dict.fromkeys(expand_folders(paths)))
    named = zip(files, distinct_names(files), id_prefixes(files), strict=True)
    return [LabelledFile(path, name, prefix, options, limit) for path, name, prefix in named]


def no_labels_error(path: Path) -> InputError:
    return InputError(
        f"{name_of(path)}: no readable row has step labels; give each a `label` (its first wrong "
        f"step from 0, or -1) or `labels` (one a step), or name the column with "
        f"{setting('label_column')}"
    )


def _has_scores(
    example: Example, place: str, scorers: Iterable[LoadedScorer], left_out: LeftOutRows, warn: Warn
) -> bool:
    for scorer in scorers:
        trace = scorer.trace_of(example)
        if (cause := scorer.why_no_scores(trace)) is None:
            continue
        if trace.reference is None:
            left_out.add("no_scores", f"{place} (id {trace.id})")
        else:
            left_out.add("no_scores", f"{place} ({cause})")
            if left_out.counts["no_scores"] == 1:
                warn(f"{place}: {cause}. Such rows are left out")
        return False
    return True


@dataclass(frozen=True, slots=True)
class LabelledSet:
    """Labelled files in memory as one set, so that several scorers or fits see the same rows."""

    examples: list[Example]
    file_T: NDArray[np.int64]
    left_out: dict[Cause, int]

    @classmethod
    def read(
        cls, files: Sequence[LabelledFile], scorers: Sequence[LoadedScorer], warn: Warn
    ) -> "LabelledSet":
        """The labelled rows that all of `scorers` can score."""
        examples, numbers, left_out = [], [], [LeftOutRows() for _ in files]
        for number, file in enumerate(files):
            for example in file.examples(scorers, left_out[number], warn):
                examples.append(example)
                numbers.append(number)
        if not examples:
            names = " and ".join(scorer.info.name for scorer in scorers)
            first = left_out[0].named["no_scores"][0]
            raise UsageError(f"no labelled row has scores from {names}; the first is {first}")
        counts = {cause: sum(one.counts[cause] for one in left_out) for cause in get_args(Cause)}
        return cls(examples, np.array(numbers), counts)
