"""The traces that an audit changes."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from misstep.audit.probes import INJECTION
from misstep.audit.specimen import Specimen, specimen_of
from misstep.core.contract import why_no_scores
from misstep.core.errors import InputError, UsageError
from misstep.core.language import derive_seed
from misstep.core.trace import Example
from misstep.formats.reading import BadRow, ReadOptions, read_examples
from misstep.runs.naming import id_prefixes
from misstep.scorers.recipe import Recipe
from misstep.scorers.tables import is_stored

MOST_CHARS = 50_000
"""Of one trace, since it is scored some sixty times and edits double it."""


@dataclass(frozen=True, slots=True)
class Sample:
    real: list[Specimen]
    injections: list[tuple[Specimen, Specimen]]
    """Sound traces, before and after an error was injected."""
    left_out: dict[str, int]
    flag_to_raise: str | None = None
    """The flag that kept usable rows out of it, if one did."""

    @property
    def twins(self) -> list[Specimen]:
        """A scorer at its ceiling on sound traces can gain only on wrong ones."""
        return [flawed for _, flawed in self.injections]


def refuse_stored(recipe: Recipe) -> None:
    if is_stored(recipe):
        raise UsageError(
            f"stored scores cannot be probed: {recipe.scorer.info.name} looks scores up, and has "
            "none for a changed trace. Name the model that gave them, as prm:, judge: or py:"
        )


def sample_of(examples: Sequence[Example], seed: int, left_out: dict[str, int]) -> Sample:
    real = list(map(specimen_of, examples))
    pairs = ((one, INJECTION.apply(INJECTION.name, one, seed)) for one in real if not one.is_wrong)
    return Sample(real, [(one, flawed) for one, flawed in pairs if flawed is not None], left_out)


def read_sample(
    files: Sequence[Path],
    recipe: Recipe,
    options: ReadOptions,
    *,
    size: int,
    seed: int,
    limit: int | None,
    on_problem: Callable[[str], None],
) -> Sample:
    """The order of the rows does not change which are drawn."""
    left_out = {"bad": 0, "no_scores": 0, "too_long": 0}
    limited: list[Path] = []

    def usable() -> Iterator[Example]:
        for file, prefix in zip(files, id_prefixes(files), strict=True):
            rows = read_examples(file, options, id_prefix=prefix)
            for row in islice(rows, limit):
                if isinstance(row, BadRow):
                    left_out["bad"] += 1
                    on_problem(str(row))
                elif sum(len(step.text) for step in row.example.trace.steps) > MOST_CHARS:
                    left_out["too_long"] += 1
                elif cause := why_no_scores(recipe.scorer, row.example.with_reference()):
                    left_out["no_scores"] += 1
                    if left_out["no_scores"] == 1:
                        on_problem(f"{row.place}: {cause}. Such rows are left out")
                else:
                    yield row.example
            if next(rows, None) is not None:
                limited.append(file)

    def place(example: Example) -> int:
        return derive_seed(seed, example.trace.problem, *(s.text for s in example.trace.steps))

    if not (examples := heapq.nsmallest(size + 1, usable(), key=place)):
        raise InputError(
            f"no row can be audited: {left_out['bad']:,} are bad, {left_out['no_scores']:,} lack "
            f"what the scorer needs, and {left_out['too_long']:,} pass the limit of "
            f"{MOST_CHARS:,} characters"
        )
    flag = "--sample" if len(examples) > size else "--limit" if limited else None
    return replace(sample_of(examples[:size], seed, left_out), flag_to_raise=flag)
