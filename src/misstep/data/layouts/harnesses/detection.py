"""Telling which harness wrote a row."""

from misstep.data.layouts import names
from misstep.data.layouts.harnesses.batch import read_result
from misstep.data.layouts.harnesses.generations import Generations
from misstep.data.layouts.harnesses.lighteval import read_details
from misstep.data.layouts.harnesses.lm_eval import read_sample
from misstep.data.layouts.harnesses.verl import read_rollout
from misstep.data.layouts.row import Row
from misstep.data.records import ReadOptions

_REPLIES = ("resps", "model_response", "predictions", "output", "response")


def read_generations(row: Row, options: ReadOptions) -> Generations | None:
    """None if no harness wrote the row, or the user asks for another column than its replies."""
    if not row.has_any(_REPLIES):
        return None
    named = options.solution_column and names.canonical(options.solution_column)
    if named and named not in _REPLIES:
        return None
    found = read_sample(row) or read_details(row) or read_result(row) or read_rollout(row)
    return found if found and named in (None, found.column) else None
