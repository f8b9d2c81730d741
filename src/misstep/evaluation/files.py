"""Evaluating files with a loaded scorer."""

from collections.abc import Callable, Sequence
from pathlib import Path

from misstep.core.events import Listener
from misstep.evaluation.config import EvaluateConfig
from misstep.evaluation.job import Evaluation, EvaluationJob
from misstep.scorers.loaded import LoadedScorer


def evaluate_files(
    paths: Sequence[Path], scorer: LoadedScorer, on_problem: Callable[[str], None] = print
) -> Evaluation:
    listener = Listener()
    vars(listener)["warn"] = on_problem
    return EvaluationJob(
        EvaluateConfig(data=tuple(paths), scorer=(scorer,), workers=1), listener
    ).run()
