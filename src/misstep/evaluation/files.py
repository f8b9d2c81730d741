"""Score labelled files and measure the verdicts against the labels."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from misstep.core.errors import ScorerError, UsageError
from misstep.core.scored import ScoredTrace
from misstep.core.scorer import ScorerInfo
from misstep.core.scoring import choose_threshold
from misstep.core.spending import Cost
from misstep.core.trace import Example
from misstep.evaluation.baselines import BASELINES
from misstep.evaluation.metrics import Metrics, measure
from misstep.evaluation.observations import NO_ERROR, Observations, Predictions, observe
from misstep.evaluation.results import Evaluation, FileEvaluation, LeftOut
from misstep.evaluation.rows import distinct_files, traces_for, usable
from misstep.formats.reading import ReadOptions, read_examples
from misstep.runs.naming import distinct_names, id_prefixes
from misstep.runs.paths import scores_in_folders
from misstep.scorers.recipe import Recipe
from misstep.scorers.stored import StoredScores

_BATCH = 64


def evaluate_files(
    paths: Iterable[str | Path],
    recipe: Recipe,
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
    recipe: Recipe,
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
    recipe = Recipe.of(StoredScores(path, ScorerInfo(f"file:{path.name}")))
    return measure(*_observed(examples, recipe, lambda rows: None))


def _observed(
    examples: Iterator[Example], recipe: Recipe, on_progress: Callable[[int], None]
) -> tuple[Observations, Predictions]:
    neutral_score = choose_threshold(recipe.scorer.info)
    return observe(_scored(examples, recipe, on_progress), neutral_score)


def _scored(
    examples: Iterator[Example], recipe: Recipe, on_progress: Callable[[int], None]
) -> Iterator[tuple[ScoredTrace, Sequence[float | None]]]:
    while batch := list(islice(examples, _BATCH)):
        scored = recipe.score(traces_for(batch, recipe))
        yield from zip(scored, (example.labels or () for example in batch), strict=True)
        on_progress(len(batch))
