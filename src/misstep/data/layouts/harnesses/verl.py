"""The rollouts that verl dumps to `rollout_data_dir` and `validation_data_dir`."""

from misstep.data.layouts import names
from misstep.data.layouts.answers import find_answer
from misstep.data.layouts.chat import rendered_turns
from misstep.data.layouts.harnesses.generations import Generations, read_prompt, references
from misstep.data.layouts.row import Row, Solution
from misstep.data.records import Roles
from misstep.data.values import decode_cell


def read_rollout(row: Row) -> Generations | None:
    """`input` is the prompt as it was decoded, without special tokens. Older dumps lack `gts`."""
    cells = row.cells
    is_dump = "gts" in cells or ("score" in cells and "step" in cells)
    if not (is_dump and all(isinstance(cells.get(name), str) for name in ("input", "output"))):
        return None
    # Alpaca's layout may have the same columns, but its problem is elsewhere.
    has_problem = any(column != "input" for column in row.filled(*names.PROBLEM))
    is_sure = "gts" in cells and cells["input"].strip()
    if has_problem and not is_sure and not rendered_turns(cells["input"]):
        return None
    truth = cells.get("gts")
    truth = decode_cell(truth) if isinstance(truth, str) else truth
    # Search tasks list the spellings of one answer.
    if isinstance(truth, dict) and "target" in truth:
        answers = references(truth["target"])
    elif isinstance(cells.get("gts"), list):
        answers = references(truth)
    else:
        answers = list(filter(None, [find_answer(row, Solution(layout="verl", steps=()), None)]))
    return Generations(
        roles=Roles("verl", "input", "output", "gts" if "gts" in cells else None),
        column="output",
        replies=[cells["output"]],
        prompt=read_prompt(cells["input"]),
        answers=answers,
    )
