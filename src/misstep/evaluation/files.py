"""Score labelled files and measure the verdicts against the labels."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from misstep.core.budget import Cost
from misstep.core.contract import why_no_scores
from misstep.core.errors import InputError, ScorerError, UsageError
from misstep.core.scored import ScoredTrace
from misstep.core.scorer import ScorerInfo
from misstep.core.scoring import choose_threshold
from misstep.core.trace import Example, Trace
from misstep.data.reader import read_examples
from misstep.data.records import BadRow, ReadOptions, SourcedExample
from misstep.data.runner.paths import distinct_names, expand_folders, id_prefixes, scores_in_folders
from misstep.evaluation.metrics import (
    BASELINES,
    NO_ERROR,
    Evaluation,
    FileEvaluation,
    LeftOut,
    Metrics,
    Observations,
    Predictions,
    measure,
    observe,
)
from misstep.scorers.loaded import LoadedScorer
from misstep.scorers.stored import StoredScores

# The rows of labelled files that can be measured, and an account of the others.


def distinct_files(paths: Iterable[str | Path]) -> list[Path]:
    files = list(dict.fromkeys(expand_folders([Path(path) for path in paths])))
    if not files:
        raise UsageError("give at least one file with step labels")
    return files


def usable(
    file: Path,
    rows: Iterable[SourcedExample | BadRow],
    recipes: Sequence[LoadedScorer],
    left_out: LeftOut,
    on_problem: Callable[[str], None],
) -> Iterator[Example]:
    has_labels = False
    for row in rows:
        if isinstance(row, BadRow):
            left_out.add("bad", row.place)
            on_problem(str(row))
        elif all(label is None for label in row.example.labels or ()):
            left_out.add("unlabelled", row.place)
        else:
            has_labels = True
            for recipe in recipes:
                [trace] = traces_for([row.example], recipe)
                if cause := why_no_scores(recipe.scorer, trace):
                    break
            if cause is None:
                yield row.example
            elif trace.reference is None:
                left_out.add("no_scores", f"{row.place} (id {trace.id})")
            else:
                left_out.add("no_scores", f"{row.place} ({cause})")
                if left_out.counts["no_scores"] == 1:
                    on_problem(f"{row.place}: {cause}. Such rows are left out")
    if not has_labels:
        raise InputError(
            f"{file}: no readable row has step labels; give each a `label` (its first wrong step "
            "from 0, or -1) or `labels` (one a step), or name the column with --label-column"
        )
    # Held back until now, so that a file without any labels gets one message and not one a row.
    for place in left_out.named["unlabelled"]:
        on_problem(f"{place}: no step labels, so the row is left out")
    if unnamed := left_out.counts["unlabelled"] - len(left_out.named["unlabelled"]):
        on_problem(f"{file}: {unnamed:,} more rows have no step labels")


def traces_for(examples: Iterable[Example], recipe: LoadedScorer) -> list[Trace]:
    reads = recipe.scorer.info.reads_references
    return [example.trace_for(reads_references=reads) for example in examples]


# Score labelled files and measure the verdicts against the labels.


_BATCH = 64


def evaluate_files(
    paths: Iterable[str | Path],
    recipe: LoadedScorer,
    *,
    options: ReadOptions | None = None,
    limit: int | None = None,
    on_problem: Callable[[str], None] = lambda message: None,
    on_progress: Callable[[int], None] = lambda rows: None,
) -> Evaluation:
    """Evaluate `recipe` on each file; a folder stands for its data files, and repeats count once.

    Args:
        limit: How many rows of each file to read.
        on_problem: Told the place and cause of each bad or unlabelled row.
        on_progress: Told how many more traces have been scored.

    Raises:
        InputError: If a file cannot be read or has no labels.
        UsageError: If the scorer has scores for no row of any file.
    """
    given = [Path(path) for path in paths]
    files, results = distinct_files(given), []
    for file, name, prefix in zip(files, distinct_names(files), id_prefixes(files), strict=True):
        left_out = LeftOut()
        rows = islice(read_examples(file, options, id_prefix=prefix), limit)
        examples = usable(file, rows, [recipe], left_out, on_problem)
        seen, predicted = _observed(examples, recipe, on_progress)
        stored = {}
        for scores in scores_in_folders(given) if seen.has_runs else ():
            if scores.parent == file.parent and not any(map(scores.samefile, recipe.files)):
                rows = islice(read_examples(file, options, id_prefix=prefix), limit)
                examples = usable(file, rows, [recipe], LeftOut(), lambda message: None)
                try:
                    stored[scores.stem] = _measure_stored(scores, examples)
                except ScorerError as error:
                    on_problem(f"{scores} is not shown beside {name}: {error}")
        baselines = {key: predict(seen) for key, predict in BASELINES.items()}
        clean = int((seen.first_error_T == NO_ERROR).sum())
        results.append(
            FileEvaluation(
                name=name,
                flawed=len(seen.first_error_T) - clean,
                clean=clean,
                failed=0 if predicted.failed_T is None else int(predicted.failed_T.sum()),
                left_out=left_out,
                metrics=measure(seen, predicted),
                baselines={
                    key: None if guess is None else measure(seen, guess)
                    for key, guess in baselines.items()
                },
                has_runs=seen.has_runs,
                stored=stored,
            )
        )
    scorer = recipe.scorer.info.name
    if not any(result.flawed + result.clean for result in results):
        first = results[0].left_out.named["no_scores"][0]
        why = f"their ids must match, and the first here is {first}"
        if recipe.scorer.info.reads_references:
            why = f"the first is {first}"
        raise UsageError(f"scorer {scorer} has scores for none of the labelled rows; {why}")
    return Evaluation(
        scorer=scorer,
        threshold=recipe.threshold,
        files=tuple(results),
        reads_references=recipe.scorer.info.reads_references,
    )


def likely_evaluation_cost(
    paths: Iterable[str | Path],
    recipe: LoadedScorer,
    *,
    options: ReadOptions | None = None,
    limit: int | None = None,
    on_problem: Callable[[str], None] = lambda message: None,
) -> Cost:
    """What `evaluate_files` would spend on language models. Calls none."""
    files, cost = distinct_files(paths), Cost()
    for file, prefix in zip(files, id_prefixes(files), strict=True):
        rows = islice(read_examples(file, options, id_prefix=prefix), limit)
        examples = usable(file, rows, [recipe], LeftOut(), on_problem)
        while batch := list(islice(examples, _BATCH)):
            cost += recipe.likely_cost(traces_for(batch, recipe))
    return cost


def _measure_stored(path: Path, examples: Iterator[Example]) -> Metrics:
    """Raises ScorerError unless the file covers every example: others would be no comparison."""
    recipe = LoadedScorer.of(StoredScores(path, ScorerInfo(f"file:{path.name}")))
    return measure(*_observed(examples, recipe, lambda rows: None))


def _observed(
    examples: Iterator[Example], recipe: LoadedScorer, on_progress: Callable[[int], None]
) -> tuple[Observations, Predictions]:
    neutral_score = choose_threshold(recipe.scorer.info)
    return observe(_scored(examples, recipe, on_progress), neutral_score)


def _scored(
    examples: Iterator[Example], recipe: LoadedScorer, on_progress: Callable[[int], None]
) -> Iterator[tuple[ScoredTrace, Sequence[float | None]]]:
    while batch := list(islice(examples, _BATCH)):
        scored = recipe.score(traces_for(batch, recipe))
        yield from zip(scored, (example.labels or () for example in batch), strict=True)
        on_progress(len(batch))
