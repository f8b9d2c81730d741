"""Compare a scorer's verdicts with step labels."""

from misstep.evaluation.files import evaluate_files
from misstep.evaluation.results import Evaluation
from misstep.evaluation.table import evaluation_table

__all__ = ["Evaluation", "evaluate_files", "evaluation_table"]
