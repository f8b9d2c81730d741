"""The rollouts that verl dumps to `rollout_data_dir` and `validation_data_dir`."""

from misstep.formats.cells import decode_cell
from misstep.formats.layouts.answers import find_answer
from misstep.formats.layouts.harnesses.generations import Generations, read_prompt, references
from misstep.formats.layouts.row import Row, Solution
from misstep.formats.records import Roles


def read_rollout(row: Row) -> Generations | None:
    """`input` is the prompt as it was decoded, without special tokens. Older dumps lack `gts`."""
    cells = row.cells
    is_dump = "gts" in cells or ("score" in cells and "step" in cells)
    if not (is_dump and all(isinstance(cells.get(name), str) for name in ("input", "output"))):
        return None
    truth = cells.get("gts")
    truth = decode_cell(truth) if isinstance(truth, str) else truth
    if (
        isinstance(truth, dict) and "target" in truth
    ):  # search tasks list the spellings of one answer
        answers = references(truth["target"])
    else:
        answers = list(filter(None, [find_answer(row, Solution(layout="verl", steps=()), None)]))
    return Generations(
        roles=Roles("verl", "input", "output", "gts" if "gts" in cells else None),
        column="output",
        replies=[cells["output"]],
        prompt=read_prompt(cells["input"]),
        answers=answers,
    )
