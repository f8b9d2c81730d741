"""`misstep pairs`, from scored files and searches to what `train` reads."""

import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet
import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from misstep.data.records import ReadOptions
from misstep.training.pairs import job as pairing
from misstep.training.prm.config import TrainOptions
from misstep.training.prm.examples import make_examples, read_corpus

PROBLEM = "Tom has 14 boxes of 6 pens, and finds 7 more. How many has he?"
GOOD, SLIP, PROSE, TRIVIAL = "14 × 6 = 84", "14 × 6 = 86", "Think of the pens.", "1 + 1 = 2"
ADDS, MISADDS = "84 + 7 = 91", "84 + 7 = 92"


def step(text, score, abstention=None):
    status = "abstained" if score is None else "ok" if score >= 0.5 else "fault"
    return {"text": text, "score": score, "status": status, "abstention": abstention}


def row(name, score, *, steps=None, problem="p", **others):
    """A row as a learned scorer leaves it. Its one step is its name, unless `steps` is given."""
    verdicts = {"first_error": None, "first_uncorrected_error": None, "coverage": 1.0}
    own = {"id": name, "problem": problem, "steps": steps or [step(name, score)], "score": score}
    return {"format_version": 1, **own, **verdicts, "scored_by": {"scorer": "prm"}, **others}


def node(parent, text, score, state, abstention=None):
    return {"parent": parent, **step(text, score), "state": state, "abstention": abstention}


def search(tree, **others):
    by = {"method": "beam", "n": 4, "policy": "x", "separator": "\n", "aggregate": "min"}
    found = {"answer": None, "steps": [], "finished": True, "tokens": 9, "tree": tree}
    return {"format_version": 1, "id": 0, "problem": PROBLEM, **found, "searched_by": by, **others}


def sides(pairs):
    return sorted((pair["chosen"], pair["rejected"]) for pair in pairs)


@pytest.fixture
def pairs(misstep, write, read):
    def pairs(rows, flags="", status=0):
        write("scored.jsonl", rows)
        result = misstep(f"pairs scored.jsonl -o pairs.jsonl {flags}", status)
        pairs.said = result.stdout + result.stderr
        return read("pairs.jsonl") if status < 2 else None

    return pairs


@pytest.fixture
def checked(misstep, write, read):
    def checked(*solutions, flags="", **others):
        rows = [
            one if isinstance(one, dict) else {"problem": PROBLEM, "solution": one, **others}
            for one in solutions
        ]
        write("in.jsonl", rows)
        misstep(f"score in.jsonl -o checked.jsonl {flags}")
        return read("checked.jsonl")

    return checked


def test_a_pair_holds_the_texts_as_they_were_written(pairs, checked):
    good, bad = f"  {GOOD} \r\n\r\n\r\n{ADDS} 🙂\n", f"{GOOD}\n\n{MISADDS}"
    assert pairs(checked(bad, good)) == [
        {
            "prompt": f"{PROBLEM}\n\n",
            "chosen": good,
            "rejected": bad,
            "decided_by": "score",
            "fault": "step 2: 84 + 7 is 91, not 92",
            "chosen_id": "1",
            "rejected_id": "0",
            "problem": PROBLEM,
            "chosen_steps": [GOOD, f"{ADDS} 🙂"],
            "rejected_steps": [GOOD, MISADDS],
        }
    ]


def test_shared_steps_go_in_the_prompt_and_later_steps_nowhere(pairs, checked):
    rows = checked(f"{GOOD}\n{ADDS}\nDone.", f"{GOOD}\n{MISADDS}\nOops.", f"{PROSE}\n{MISADDS}")
    (pair,) = pairs(rows, "--level step")
    assert pair["prompt"] == f"{PROBLEM}\n\n{GOOD}\n"
    assert sides([pair]) == [(ADDS, MISADDS)]


@pytest.mark.parametrize("level", ["trace", "step"])
def test_prose_and_trivial_claims_are_on_neither_side(pairs, checked, level):
    rows = checked(GOOD, SLIP, PROSE, TRIVIAL, "14 × 1 = 14", "777 + 888 = 1665")
    assert sides(pairs(rows, f"--level {level} --margin 0")) == [(GOOD, SLIP)]


def test_a_repeat_or_a_step_that_builds_on_a_fault_is_not_chosen(pairs, checked):
    solutions = [[GOOD, GOOD], [GOOD, MISADDS], [SLIP, "86 + 7 = 93"], [SLIP, "86 + 7 = 99"]]
    assert sides(pairs(checked(*solutions), "--level step")) == [(GOOD, SLIP)]


def test_padding_a_fault_wins_nothing_under_a_mean(pairs, checked):
    rows = checked([SLIP, TRIVIAL, "2 + 2 = 4"], [SLIP], flags="--aggregate mean")
    assert rows[0]["score"] > rows[1]["score"] + 0.5
    assert pairs(rows) == []


def test_an_unreadable_step_bars_a_trace_from_winning_but_hides_no_fault(pairs):
    unread = step("?", None, "unreadable")
    rows = [
        row("high", 0.99, steps=[step("high", 0.99), unread]),
        row("low", 0.2, steps=[step("low", 0.2), unread]),
        row("fair", 0.6),
    ]
    assert sides(pairs(rows)) == [("fair", "low\n\n?")]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [("", "ab ad cd"), ("--margin 0", "ab ac ad cb cd bd"), ("--margin 0.2", "ad")],
)
def test_scores_must_differ_by_the_margin(pairs, flags, expected):
    rows = [row("a", 0.8), row("b", 0.65), row("c", 0.71), row("d", 0.6)]
    assert sides(pairs(rows, flags)) == sorted(map(tuple, expected.split()))


def test_a_tie_is_no_preference_and_scores_keep_their_own_units(pairs):
    assert pairs([row("a", 0.8), row("b", 0.8)], "--margin 0") == []
    assert "1 problem with no clear preference" in pairs.said
    assert sides(pairs([row("a", 42.0), row("b", 40.0), row("c", 41.0)], "--margin 2")) == [
        ("a", "b")
    ]


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("both", "Rw:correct Rx:correct rw:correct rx:correct Rr:score"),
        ("correct", "Rw:correct Rx:correct rw:correct rx:correct"),
        ("score", "wR:score wr:score wx:score Rr:score Rx:score rx:score"),
    ],
)
def test_what_decides_when_answers_and_scores_disagree(pairs, by, expected):
    rows = [row(n, s, correct=n in "Rr") for n, s in zip("wRrx", (1, 0.8, 0.6, 0.1), strict=True)]
    found = [
        f"{p['chosen']}{p['rejected']}:{p['decided_by']}" for p in pairs(rows, f"--rank-by {by}")
    ]
    assert sorted(found) == sorted(expected.split())
    assert ("In 2 pairs the right answer" in pairs.said) == (by == "both")


def test_an_undecided_answer_does_not_beat_a_right_one(pairs):
    rows = [row("u", 0.9, correct=None), row("r", 0.6, correct=True), row("w", 0.1, correct=False)]
    assert sides(pairs(rows)) == [("r", "w"), ("u", "w")]


def test_with_references_a_chosen_step_leads_to_a_right_answer(pairs, checked):
    right, astray = [GOOD, ADDS, "A: 91"], ["14 + 6 = 20", "A: 20"]
    rows = checked(right, astray, [SLIP, "A: 86"], [GOOD, ADDS, "A: 19"], [GOOD], answer="91")
    assert sides(pairs(rows, "--level step")) == [(GOOD, SLIP), ("A: 91", "A: 19")]
    assert sides(pairs(rows, "--level step --rank-by score")) == [(astray[0], SLIP), (GOOD, SLIP)]


def test_one_text_is_one_rival_with_its_least_favourable_score(pairs):
    copies = [row("1", 0.9, steps=[step("a b", 0.9)]), row("2", 0.6, steps=[step("a  b", 0.6)])]
    found = pairs([*copies, row("between", 0.75), row("low", 0.1)])
    assert [pair["rejected"] for pair in found] == ["low", "low"]
    assert "1 trace with the text of another" in pairs.said


def test_the_worked_example_of_confidence(pairs):
    confidences = {"A": (0.98 - 0.01 + 0.95 - 0.02) / 2, "B": 0.6 - 0.3, "C": 0}
    expected = [("A", "B"), ("A", "C")]
    assert (
        sides(pairs([row(n, c) for n, c in confidences.items()], "--rank-by confidence"))
        == expected
    )
    rows = [row(n, None, input={"c": c}, correct=n != "A") for n, c in confidences.items()]
    flags = "--rank-by confidence --confidence-column c"
    assert sides(pairs(rows, flags)) == expected
    assert sides(pairs(rows, f"{flags} --min-confidence 0.3")) == [*expected, ("B", "C")]


def test_a_missing_confidence_is_not_zero_and_a_bad_one_is_a_bad_row(pairs):
    cells = [{"c": "0.9"}, {"c": [0.89]}, {"c": None}, {}, {"c": 95}, {"c": True}]
    rows = [row(str(index), None, input=cell) for index, cell in enumerate(cells)]
    assert sides(pairs(rows, "--rank-by confidence --confidence-column c", status=1)) == [
        ("0", "1")
    ]
    assert "scored.jsonl:5: 95 in 'c' is not a confidence" in pairs.said
    assert "2 bad rows, 2 rows without a confidence" in pairs.said


TREE = [
    node(None, GOOD, 1.0, "extended"),
    node(None, SLIP, 0.0, "pruned"),
    node(None, "14 × 6 = 8", 0.0, "cut_off"),
    node(0, MISADDS, 0.0, "extended"),
    node(0, ADDS, 1.0, "extended"),
    node(3, "A: 92", None, "finished", "nothing_to_check"),
    node(4, "A: 91", None, "finished", "nothing_to_check"),
    node(4, "A: 9^9^9", None, "finished", "unreadable"),
]


def test_siblings_in_a_search_are_paired_with_its_separator(pairs):
    found = pairs([search(TREE)], "--level step")
    assert sides(found) == [(GOOD, SLIP), (ADDS, MISADDS)]
    assert {pair["prompt"] for pair in found} == {f"{PROBLEM}\n\n", f"{PROBLEM}\n\n{GOOD}\n"}
    assert "1 step cut off" in pairs.said


@pytest.mark.parametrize(
    ("graded", "decider"), [({}, "score"), ({"reference_answer": "91"}, "correct")]
)
def test_finished_traces_of_a_search_are_paired(pairs, graded, decider):
    tree = TREE if decider == "score" else TREE[:-1]
    (pair,) = pairs([search(tree, **graded)])
    assert sides([pair]) == [(f"{GOOD}\n{ADDS}\nA: 91", f"{GOOD}\n{MISADDS}\nA: 92")]
    assert (pair["decided_by"], pair["chosen_id"]) == (decider, "0#6")


def test_pairs_from_a_real_search(misstep, write, read):
    Path("pens_policy.py").write_text(
        "import random\n"
        "def step(problem, steps):\n"
        f"    return r'\\boxed{{84}}' if steps else random.choice({[GOOD, SLIP, PROSE]!a})\n"
    )
    write("problems.jsonl", [{"problem": PROBLEM}])
    misstep("search problems.jsonl --policy py:pens_policy:step -n 24 -o solved.jsonl")
    misstep("pairs solved.jsonl --level step -o pairs.jsonl")
    assert sides(read("pairs.jsonl")) == [(GOOD, SLIP)]


def chat(reply, system="Be brief.", **others):
    turns = [("system", system), ("user", PROBLEM)]
    asked = [{"role": role, "content": text} for role, text in turns]
    return {"messages": [*asked, {"role": "assistant", "content": reply, **others}]}


def test_chats_stay_chats_and_another_system_prompt_is_another_problem(pairs, checked):
    good, bad = f"{GOOD}\n{ADDS}", f"{GOOD}\n{MISADDS}"
    rows = checked(chat(f"{good}\nDone."), chat(bad), chat(SLIP, system="Guess."))
    (pair,) = pairs(rows, "--level step")
    assert [*pair["prompt"], *pair["chosen"]] == chat(good)["messages"]
    assert pair["rejected"] == [{"role": "assistant", "content": bad}]
    (pair,) = pairs(rows, "--format text")
    assert (pair["prompt"], pair["rejected"]) == (f"Be brief.\n\n{PROBLEM}\n\n", bad)


def test_thinking_comes_before_the_reply(pairs, checked):
    rows = checked(chat("So 91.", reasoning_content=f"{GOOD}\n{ADDS}"), chat(SLIP))
    assert pairs(rows)[0]["chosen"][0]["content"] == f"{GOOD}\n{ADDS}\n\nSo 91."


@pytest.mark.parametrize("layout", ["text", "chat"])
def test_every_column_has_one_type_in_arrow(pairs, misstep, layout):
    rows = [row("a", None, correct=True) | {"id": 1}, row("b", None, correct=False)]
    found = pairs(
        [*rows, row("c", 0.9, problem="q"), row("d", 0.1, problem="q")], f"--format {layout}"
    )
    turns = pa.list_(pa.struct({"role": pa.string(), "content": pa.string()}))
    table = pyarrow.json.read_json("pairs.jsonl")
    own = turns if layout == "chat" else pa.string()
    assert table.schema.types == [own] * 3 + [pa.string()] * 5 + [pa.list_(pa.string())] * 2
    assert not any(column.null_count for column in table.columns)
    misstep(f"pairs scored.jsonl --format {layout} -o pairs.parquet")
    assert pyarrow.parquet.read_table("pairs.parquet").to_pylist() == found


@pytest.mark.parametrize("name", ["pairs.jsonl", "pairs.parquet", "pairs.csv"])
@pytest.mark.parametrize("layout", ["text", "chat"])
@pytest.mark.parametrize(
    ("level", "objective", "length"),
    [("trace", "trace-pairs", 3), ("trace", "step-pairs", 2), ("step", "step-pairs", 2)],
)
def test_training_reads_the_problem_and_the_very_steps(
    misstep, write, name, layout, level, objective, length
):
    first = step("Two paragraphs.\n\nOne step.", 0.9)
    better = [first, step("Fine,\n\nand long.", 0.9), step("End.", 0.9)]
    worse = [first, step("Poor.", 0.1), step("Stop.", 0.9)]
    write("scored.jsonl", [row("b", 0.1, steps=worse), row("a", 0.9, steps=better)])
    misstep(f"pairs scored.jsonl --level {level} --format {layout} -o {name}")
    asked = TrainOptions(base="any")
    corpus = read_corpus([name], ReadOptions(), asked, print)
    (example,), left_out = make_examples(corpus.traces, objective, asked)
    assert [(t.problem, [s.text for s in t.steps]) for t in example.traces] == [
        ("p", [s["text"] for s in steps[:length]]) for steps in (better, worse)
    ]
    assert not left_out


def test_pairs_can_be_scored_again_and_written_back(pairs, checked, misstep, read):
    found = pairs(checked([GOOD, ADDS], [GOOD, MISADDS]), "--level step")
    misstep("score pairs.jsonl -o again.jsonl")
    assert [(r["id"], r["first_error"]) for r in read("again.jsonl")] == [
        ("0/chosen", None),
        ("0/rejected", 1),
    ]
    misstep("filter again.jsonl --min-coverage 0 -o back.jsonl")
    assert read("back.jsonl") == found


def test_the_sample_depends_on_the_seed_and_on_no_other_problem(pairs):
    rows = [row(f"t{n}", 0.5 + n / 20) for n in range(10)]
    first = pairs(rows, "--margin 0 --pairs-per-problem 5")
    assert len(first) == 5
    assert "40 pairs over --pairs-per-problem" in pairs.said
    mixed = rows + [one | {"problem": "q"} for one in rows]
    random.Random(0).shuffle(mixed)
    again = pairs(mixed, "--margin 0 --pairs-per-problem 5")
    assert [pair for pair in again if pair["problem"] == "p"] == first
    assert pairs(rows, "--margin 0 --pairs-per-problem 5 --seed 1") != first


def test_of_very_many_rivals_a_sample_is_compared(pairs, monkeypatch):
    monkeypatch.setattr(pairing, "MAX_CANDIDATES", 3)
    assert len(pairs([row(f"t{n}", 0.5 + n / 20) for n in range(10)], "--margin 0")) == 3
    assert "7 traces over the limit of 3 rivals" in pairs.said


SCORES = {"a": 0.9, "b": 0.9, "c": 0.6, "d": 0.1, "e": None}


@settings(
    max_examples=30,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(st.text("abcde", min_size=1, max_size=3), min_size=1, max_size=6))
def test_step_pairs_are_all_the_forks_with_a_better_new_step(pairs, traces):
    rows = [row(t, None, steps=[step(text, SCORES[text]) for text in t]) for t in traces]
    found = pairs(rows, "--level step --pairs-per-problem 999")
    prefixes = {trace[:end] for trace in traces for end in range(1, len(trace) + 1)}
    assert sorted(
        ("".join(p["chosen_steps"]), "".join(p["rejected_steps"])) for p in found
    ) == sorted(
        (one, other)
        for one in prefixes
        for other in prefixes
        if one[:-1] == other[:-1] and one[-1] not in one[:-1]
        if one[-1] + other[-1] in ("ac", "ad", "bc", "bd", "cd")
    )


def test_bad_rows_are_named_and_the_rest_is_paired(pairs):
    bad = {"format_version": 1, "id": 9, "error": "in.jsonl:9: the solution is empty"}
    nameless = [row("x", 0.9, problem=" "), row("y", 0.1, problem=" ")]
    empty = row("z", 0.9) | {"steps": []}
    assert sides(pairs([row("a", 0.9), bad, *nameless, empty, row("b", 0.1)], status=1)) == [
        ("a", "b")
    ]
    assert bad["error"] in pairs.said
    assert "1 bad row, 2 rows without a problem, 1 row without steps" in pairs.said


@pytest.mark.parametrize(
    ("last", "flags", "message"),
    [
        ({"problem": "p", "solution": "s"}, "", "scored.jsonl:2: this is not a scored row"),
        (row("b", 0.1, scored_by={"scorer": "x"}), "", "scored.jsonl:2 was scored in another way"),
        (row("b", 3.0), "--rank-by confidence", "the score 3 is not a confidence"),
        (search(TREE), "--rank-by confidence", "a search has no confidence"),
        (
            row("b", 0.1),
            "--rank-by confidence --confidence-column c",
            "--confidence-column names 'c'",
        ),
        (row("b", 0.1), "--rank-by confidence --level step", "leave out --level step"),
        (row("b", 0.1), "--rank-by confidence --min-confidence 90", "from 0 to 1"),
        (row("b", 0.1), "--min-confidence 0.5", "go with --rank-by confidence"),
        (row("b", 0.1), "--rank-by correct", "no row has a reference answer"),
        (row("b", 0.1), "--rank-by correct --margin 1", "does not read"),
        (row("b", 0.1), "--margin nan", "--margin must be"),
        (row("b", 0.1), "--level token", "use one of trace, step"),
    ],
)
def test_a_refusal_leaves_the_old_output(pairs, last, flags, message):
    Path("pairs.jsonl").write_text("old")
    pairs([row("a", 0.9), last], flags, status=2)
    assert message in pairs.said
    assert Path("pairs.jsonl").read_text() == "old"
    assert not list(Path().glob(".*"))


def test_the_input_is_never_written_over_and_pipes_work(misstep, write):
    write("scored.jsonl", [row("a", 0.9), row("b", 0.1)])
    before = Path("scored.jsonl").read_bytes()
    Path("link.jsonl").symlink_to("scored.jsonl")
    assert "would write over" in misstep("pairs scored.jsonl -o link.jsonl", 2).stderr
    assert Path("scored.jsonl").read_bytes() == before
    result = misstep("pairs -", stdin=before)
    assert json.loads(result.stdout)["chosen"] == "a"
    assert "1 trace pair from 1 of 1 problem: 1 by score" in result.stderr
