"""`misstep label`: the label file, its exports, and labels from scorers."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from misstep.core.trace import Step, Trace
from misstep.data.layouts.labels import Neutral
from misstep.data.reader import read_examples
from misstep.data.stored.labels import GOOD, NEUTRAL, WRONG, LabelledTrace
from misstep.training.labels.rows import write_labels

CALL = {"id": "c", "type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}
RUN = {
    "id": "run",
    "messages": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Add."},
        {"role": "assistant", "content": "Adding.", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c", "content": "two"},
        {"role": "assistant", "content": "It is 2."},
    ],
    "labels": [False, True],
}
MIXED = [
    {"id": "a", "problem": "p", "steps": ["x", "y", "z"], "label": 1, "answer": "4"},
    {"id": "b", "problem": "q", "steps": ["x", "y", "z"], "ratings": [0, 1, -1]},
    {"id": "c", "problem": "r", "steps": ["x", "y"], "labels": [None, True], "passages": ["t"]},
    RUN,
]


def examples(name):
    return [item.example for item in read_examples(name)]


def spelt(labels):
    return ["neutral" if isinstance(label, Neutral) else label for label in labels]


def as_read(name):
    def plain(trace):
        return replace(trace, steps=tuple(replace(s, start=None, end=None) for s in trace.steps))

    return [(plain(one.trace), spelt(one.labels), one.answer) for one in examples(name)]


TEXT = st.text(st.characters(codec="utf-8"), min_size=1, max_size=12).filter(str.strip)
STEPS = st.lists(
    st.tuples(TEXT, st.sampled_from([GOOD, NEUTRAL, WRONG, None])), min_size=1, max_size=5
).filter(lambda steps: any(label is not None for _, label in steps))


@settings(
    derandomize=True,
    max_examples=40,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(TEXT, STEPS, st.sampled_from(["trl", "prm800k"]), st.sampled_from([".jsonl", ".parquet"]))
def test_any_labels_read_back(problem, steps, layout, suffix):
    texts, labels = zip(*steps, strict=True)
    trace, out = Trace(problem, tuple(map(Step, texts)), 7), Path(f"out{suffix}")
    write_labels([LabelledTrace(trace, labels, variant="v")], out, method="m", layout=layout)
    [back] = examples(out)
    assert (back.trace, spelt(back.labels)) == (replace(trace, id="7/v"), spelt(labels))


@pytest.mark.parametrize("out", ["out.jsonl", "out.parquet", "out.jsonl.gz"])
def test_a_label_file_holds_runs_passages_and_gaps_and_datasets_loads_it(misstep, write, out):
    import datasets

    write("mixed.jsonl", MIXED)
    misstep(f"label mixed.jsonl --method given -o {out}")
    assert as_read(out) == as_read("mixed.jsonl")
    load = datasets.Dataset.from_parquet if "parquet" in out else datasets.Dataset.from_json
    loaded = load(out, cache_dir="cache")
    assert loaded.features["labels"] == datasets.List(datasets.Value("bool"))
    assert loaded["labels"] == [[True, False], [True, True, False], [True], [False, True]]
    assert loaded["completions"][:3] == [["x", "y"], ["x", "y", "z"], ["x\ny"]]
    assert loaded["completions"][3][1] == "[result of add] two\nIt is 2."


def test_copying_keeps_how_labels_were_made_and_one_type(misstep, write, read):
    trace = Trace("p", (Step("x"), Step("y")), 1)
    rows = [
        LabelledTrace(trace, labels, variant=name, reasons=["a", "b"], details={"fault": name})
        for name, labels in [("", (1.0, 1.0)), ("slip", (1.0, 0.25))]
    ]
    write_labels(rows, Path("made.jsonl"), method="mine", settings={"n": 2}, soft=True)
    misstep("label made.jsonl --method given -o made.parquet")
    assert misstep("label made.parquet --method given").stdout == Path("made.jsonl").read_text()
    misstep("label made.jsonl --method given --labels hard --threshold 0.1 -o hard.jsonl")
    assert [row["labels"] for row in read("hard.jsonl")] == [[True, True]] * 2
    write("scores.jsonl", [{"id": 1, "scores": [1, 1]}, {"id": "1/slip", "scores": [1, 0]}])
    said = misstep("evaluate made.jsonl --scorer file:scores.jsonl --json").stdout
    assert json.loads(said)["files"][0]["f1"] == 1


def test_processbench_has_only_what_is_known(misstep, write, read):
    write("mixed.jsonl", MIXED)
    said = misstep("label mixed.jsonl --method given --format processbench -o out.jsonl").stdout
    assert "1 trace with an unlabelled step before any error" in said
    assert [(row["id"], row["label"]) for row in read("out.jsonl")] == [
        ("a", 1),
        ("b", 2),
        ("run", 0),
    ]
    assert as_read("out.jsonl")[0] == as_read("mixed.jsonl")[0]


def test_an_abstention_is_no_label(misstep, write, read):
    steps = ["Think.", "2 + 2 = 4", "14 × 6 = 86", "Done."]
    write("rows.jsonl", [{"problem": "p", "steps": steps}, {"problem": "q", "steps": ["Hm."]}, {}])
    result = misstep("label rows.jsonl --method scorer -o out.jsonl", status=1)
    [row] = read("out.jsonl")
    assert row["completions"] == ["Think.\n2 + 2 = 4", "14 × 6 = 86"]
    assert (row["labels"], row["reasons"][1]) == ([True, False], "14 × 6 is 84, not 86")
    assert examples("out.jsonl")[0].labels == (None, 1, 0, None)
    assert "1 trace with no step labelled" in result.stdout and "1 bad row" in result.stdout
    assert "rows.jsonl:3" in result.stderr


@pytest.fixture
def judge(language_server, write):
    def reply(body):
        asked = body["messages"][0]["content"]
        if "You rewrite" in asked:
            new = "Stubborn BAD" if "Stubborn" in asked else "Mended" if "BAD" in asked else "BAD"
            return f"Here it is. <step>{new}</step>"
        return "A guess.\nFix: Work it out.\nScore: 0.1" if "BAD" in asked else "Sound.\nScore: 0.9"

    rows = [["Fine", "Very BAD", "More"], ["Fine"], ["Stubbornly BAD"]]
    write("rows.jsonl", [{"problem": f"p{i}", "steps": steps} for i, steps in enumerate(rows)])
    language_server.reply = reply
    return f"label rows.jsonl --method scorer --scorer judge:m,url={language_server.url},api=chat"


def test_a_judges_ratings_and_critiques(judge, misstep, read):
    misstep(f"{judge} --labels soft -o out.jsonl")
    row = read("out.jsonl")[0]
    assert row["labels"] == [0.9, 0.1, 0.1]
    assert (row["critiques"][1], row["suggestions"][1]) == ("A guess.", "Work it out.")


def test_contrastive_pairs_are_kept_only_if_the_judge_confirms_them(judge, misstep, read):
    said = misstep(f"{judge} --scorer checks --contrast -o out.jsonl").stdout
    made = [row for row in read("out.jsonl") if row["variant"] == "contrast"]
    assert [(row["id"], row["completions"], row["labels"]) for row in made] == [
        (0, ["Fine", "Mended"], [True, True]),
        (1, ["BAD"], [False]),
    ]
    assert "1 trace meant for a pair" in said


def test_a_judge_that_fails_is_asked_nothing_twice(judge, misstep, language_server):
    reply, answered = language_server.reply, []

    def failing_once(body):
        if len(language_server.requests) == 3:
            return 401, "expired"
        answered.append(json.dumps(body))
        return reply(body)

    language_server.reply = failing_once
    misstep(f"{judge},concurrency=1 -o out.jsonl", status=2)
    misstep(f"{judge} -o out.jsonl --resume")
    assert len(answered) == len(set(answered)) == 5


def test_consensus_of_label_files(misstep, write, read):
    ours = [[1, 0, 0], [1, 0, 0], [1, None, 1], [1, 1, 1]]
    theirs = [[1, 0, 1], [1, 1, 0], [1, 1, 1]]
    for name, labels in [("a.jsonl", ours), ("b.jsonl", theirs)]:
        write(name, [{"problem": "p", "steps": list("xyz"), "labels": own} for own in labels])
    sources = "--labels-from a.jsonl --labels-from b.jsonl"
    said = misstep(f"label a.jsonl --method consensus {sources} -o out.jsonl").stdout
    assert {one.trace.id: one.labels for one in examples("out.jsonl")} == {
        0: (1, 0, None),
        2: (1, 1, 1),
    }
    assert "1 trace whose id and steps are not in b.jsonl" in said
    assert (
        "write over" in misstep(f"label a.jsonl --method consensus {sources} -o b.jsonl", 2).stderr
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2}, "upgrade misstep"),
        ({"labels": [True]}, "2 steps but 1 label"),
        ({"completions": ["x", "edited"]}, "does not match"),
        ({"original": "[1"}, "damaged"),
    ],
)
def test_a_damaged_label_row_is_a_bad_row(misstep, write, read, change, message):
    write("mixed.jsonl", MIXED[:1])
    misstep("label mixed.jsonl --method given -o out.jsonl")
    write("bad.jsonl", [read("out.jsonl")[0] | change])
    [bad] = read_examples("bad.jsonl")
    assert message in bad.message


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--method magic", "use one of inject, rollouts"),
        ("--method rollouts", "needs a --policy"),
        ("--method scorer -n 4", "-n goes with --method"),
        ("--method scorer --temperature 1", "--temperature goes with --policy"),
        ("--method scorer --labels relative", "use hard, soft"),
        ("--method scorer --labels soft --format prm800k", "cannot hold soft labels"),
        ("--method scorer --contrast", "judge:MODEL"),
        ("--method consensus --scorer checks", "two sources, not 1"),
        ("--method consensus --labels-from a --labels-from b --run-code", "goes with --scorer"),
        ("--method given --format csv", "unknown --format"),
        ("--method given -o out.csv", ".jsonl or .parquet"),
        ("--method given -o in.jsonl", "would write over"),
        ("--method given --resume", "needs -o with a file"),
    ],
)
def test_bad_usage(misstep, flags, message):
    assert message in misstep(f"label in.jsonl {flags}", status=2).stderr
    assert [path.name for path in Path().iterdir()] == ["in.jsonl"]
