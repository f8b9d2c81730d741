"""What goes into the page for code and for an agent's run, and how much of it."""

import json

import pytest
from hypothesis import given, settings, strategies as st

from misstep.app.report.pieces import TextBudget
from misstep.app.report.scored import Repeats, to_record


def source(piece):
    if isinstance(piece, str):
        return piece
    opener, closer = piece.get("ends", ["", ""])
    return opener + "".join(map(source, piece.get("pieces") or piece.get("runs", []))) + closer


def of_kind(record, *kinds):
    return [
        [source(each) for each in step["text"] if isinstance(each, dict) and each["kind"] in kinds]
        for step in record["steps"]
    ]


@pytest.mark.parametrize(
    ("texts", "blocks", "formulas"),
    [
        (["$a$\n```sh\n$x$\n```\n$b$"], [["```sh\n$x$\n```"]], [["$a$", "$b$"]]),
        (["~~~\n$x$\n~~~"], [["~~~\n$x$\n~~~"]], [[]]),
        (["$$ ```\n$$\n```"], [["```\n$$\n```"]], [[]]),
        (["````\n```\n$x$\n````"], [["````\n```\n$x$\n````"]], [[]]),
        (["```py\n$x$", "$y$", "``` $z$"], [["```py\n$x$"], ["$y$"], ["```"]], [[], [], ["$z$"]]),
        (["```py\n$x$", "$y$"], [["```py\n$x$"], []], [[], ["$y$"]]),
        (["```py\na", "$y$ ```py\nb```"], [["```py\na"], ["```py\nb```"]], [[], ["$y$"]]),
        (["def f():\n    return '$x$'"], [["def f():\n    return '$x$'"]], [[]]),
        (["a ~~~ $x$ ~~~", "a ``` $y$", "$z$ ```"], [[], [], []], [["$x$"], ["$y$"], ["$z$"]]),
    ],
)
def test_code_is_never_a_formula(row, step, texts, blocks, formulas):
    record = to_record(row(1, *map(step, texts)))
    assert of_kind(record, "block") == blocks
    assert of_kind(record, "inline", "display") == formulas


def test_a_fence_reaches_neither_into_the_next_turn_nor_out_of_a_call(row, step, turn):
    steps = [step("```py\na"), step("$x$\n```"), turn(("write", "\n```py $y$", "ok"), after=" $z$")]
    record = to_record(row(1, *steps, is_agent_run=True))
    assert of_kind(record, "inline") == [[], ["$x$"], ["$z$"]]
    assert of_kind(record, "call")[2] == ["write(\n```py $y$)"]


@pytest.mark.parametrize(
    ("result", "kind"),
    [
        (None, "missing"),
        ({"text": "", "is_error": None}, "result"),
        ({"text": "fine", "is_error": True}, "failed"),
        ({"text": '{"error": "not found"}', "is_error": None}, "failed"),
        ({"text": "Error: shown on purpose", "is_error": False}, "result"),
        ({"text": "The Comedy of Errors is a play.", "is_error": None}, "result"),
    ],
)
def test_how_a_call_ended(row, turn, result, kind):
    record = to_record(row(1, turn(("get", "{}", result))))
    assert [entry["kind"] for entry in record["steps"][0]["received"]] == [kind]
    assert record["calls"] == [("get", 1, kind == "failed", kind == "missing")]


def test_a_huge_result_keeps_its_ends_and_says_where_the_rest_is(row, turn):
    text = "head" + "x" * 10_000_000 + "tail"
    record = to_record(row(1, turn(("a", "{}", "short"), ("b", "{}", text))))
    head, gap, tail = record["steps"][0]["received"][1]["text"]
    assert (head[:4], tail[-4:], gap["where"]) == ("head", "tail", "steps[0].calls[1].result")
    assert len(head) + gap["count"] + len(tail) == len(text)
    assert len(json.dumps(record)) < 10_000


def test_a_long_run_is_small(row, turn):
    steps = [turn(("write", "a" * 5_000, "r" * 10_000)) for _ in range(1_000)]
    assert len(json.dumps(to_record(row(1, *steps, is_agent_run=True)))) < 1_200_000


def test_calls_that_are_not_shown_are_counted(row, turn):
    record = to_record(row(1, turn(*[("get", "{}", None)] * 60)))
    assert record["steps"][0]["received"][-1]["count"] == 10
    assert record["calls"] == [("get", 60, 0, 60)]


@pytest.mark.parametrize(
    ("lengths", "share"),
    [([], 50), ([900, 50], 50), ([10, 10, 900, 900], 40), ([900] * 4, 25), ([900] * 50, 5)],
)
def test_short_texts_leave_their_room_to_long_ones(lengths, share):
    assert TextBudget(total=100, max_length=50, min_length=5).share(lengths) == share


def test_what_rows_share_is_kept_once():
    records, repeats = [{"tools": ["a"]}, {"tools": ["b"]}, {"tools": ["a"]}], Repeats()
    for record in records:
        repeats.drop_from(record)
    assert records[0] == {"tools": ["a"], "shared": {"tools": 0}}
    assert records[1:] == [{"tools": ["b"], "shared": {"tools": 1}}, {"shared": {"tools": 0}}]


PARTS = ["```", "~~~", "\n", "$", "x", " ", "😀", "def f():\n    a", "`", "py"]
SPANS = st.lists(st.lists(st.integers(0, 30), min_size=2, max_size=2).map(sorted), max_size=3)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(PARTS), min_size=1, max_size=20).map("".join), SPANS, SPANS)
def test_no_text_is_lost_or_doubled_wherever_calls_and_faults_lie(text, calls, faults):
    step = {
        "text": text,
        "status": "fault",
        "calls": [
            {"name": "f", "arguments": "", "span": [min(edge, len(text)) for edge in span]}
            for span in calls
        ],
        "evidence": [{"kind": "k", "span": s, "expected": "e", "found": "f"} for s in faults],
    }
    for drawn in to_record({"id": 1, "steps": [step, step]})["steps"]:
        assert "".join(map(source, drawn["text"])) == text
