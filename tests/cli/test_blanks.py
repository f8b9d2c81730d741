"""An empty solution is a bad row, and still a response that got its problem wrong."""

import json
from pathlib import Path

import pytest

ASKED = {"problem": "A box has 14 rows of 6 eggs. How many eggs?", "answer": "84"}
SOLUTIONS = ["14 × 6 = 84", "14 + 6 = 20", "14 × 6 = 86", " "]


def chat(reply):
    turns = [("user", ASKED["problem"]), ("assistant", reply)]
    return {"messages": [{"role": role, "content": text} for role, text in turns], "answer": "84"}


@pytest.mark.parametrize(
    "rows",
    [
        [ASKED | {"response": text} for text in SOLUTIONS],
        [ASKED | {"responses": SOLUTIONS}],
        list(map(chat, SOLUTIONS)),
    ],
    ids=["columns", "pool", "chat"],
)
@pytest.mark.parametrize("scored", ["scored.jsonl", "scored.parquet"])
def test_a_blank_is_in_its_group_and_never_ahead_of_an_attempt(misstep, rows, scored):
    Path("in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    misstep("score in.jsonl -o once.jsonl", status=1)
    said = misstep(f"score once.jsonl -o {scored}", status=1)
    assert "Right answers: 1 of 4" in said.stdout
    misstep(f"credit {scored} -o out.jsonl", status=1)
    credited = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    assert [row["advantages"] for row in credited] == [[0.75], [-0.25], [-1.25], [-1.25]]
    assert "is empty" in credited[-1]["error"]
