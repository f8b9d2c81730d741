"""Scoring by a rubric, and drafting one."""

import itertools
import json
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from misstep.scorers.rubric_file import draft_lines

RAR = """items = [
    {criterion = "first", weight = "essential"},
    {criterion = "second", weight = "important"},
    {criterion = "third", weight = "optional"},
    {criterion = "fourth", pitfall = true},
]"""


def question(body):
    return body["messages"][-1]["content"]


@pytest.fixture
def graded(misstep, write):
    """The last step of one trace, scored by a rubric."""

    def graded(rubric, options="", steps=("Think.", "It is 5 cm."), status=0):
        Path("r.toml").write_text(f"format_version = 1\n{rubric}")
        write("one.jsonl", [{"problem": "How  long?", "steps": list(steps)}])
        run = misstep(f"score one.jsonl --scorer rubric:r.toml{options} -o -", status=status)
        if status == 1 or not run.stdout:
            return run.stderr
        row = json.loads(run.stdout)
        assert row["score"] == row["steps"][-1]["score"]
        return row["steps"][-1]

    return graded


@pytest.fixture
def judge(language_server):
    def judge(reply):
        language_server.reply = reply
        return f",model=m,url={language_server.url}"

    return judge


def test_explicit_rubrics_as_rewards(graded, judge):
    options = judge(
        lambda b: "Holds: no" if {"second", "fourth"} & {*question(b).split()} else "**Holds:** Yes"
    )
    step = graded(RAR, options)
    assert step["score"] == pytest.approx(0.7586, abs=1e-4)
    assert step["parts"] == {"item 1": 1, "item 2": 0, "item 3": 1, "item 4": 1}
    assert step["reason"] == "met 3 of 4 items in full; second (0)"


def test_implicit_rubrics_as_rewards(graded, judge, language_server):
    step = graded(RAR, judge(lambda body: "Rating: 7/10") + ",style=implicit")
    assert step["score"] == pytest.approx(6 / 9)
    (asked,) = language_server.requests
    assert "Must not be true (weight 0.9): fourth" in question(asked)


@pytest.mark.parametrize(
    ("style", "reply", "score"),
    [
        ("explicit", "Holds: yes\nIt holds no errors.", 1),
        ("explicit", "No, it does not.", 0),
        ("explicit", "It holds no matter what.", None),
        ("explicit", "Holds: yes or no", None),
        ("graded", "80", 0.8),
        ("graded", "**Score:** 80%", 0.8),
        ("graded", "Rating: 0.9", None),
        ("graded", "Rating: 0-100", None),
        ("graded", "It comes to\n84", None),
        ("implicit", "Rating: 10%", None),
    ],
)
def test_replies_are_read_on_the_scale_that_was_asked_for(graded, judge, style, reply, score):
    options = f"{judge(lambda body: reply)},style={style}"
    assert (
        graded("items = [{criterion = 'x'}]", options, status=2 * (score is None))["score"] == score
    )


def test_checklist_feedback_averages_judge_and_program(graded, judge):
    ratings = {True: itertools.cycle([70, 90]), False: itertools.cycle([60])}
    options = judge(lambda body: f"Rating: {next(ratings['unit' in question(body)])}")
    rubric = """items = [
        {criterion = "has a unit", pattern = 'cm', weight = 100},
        {criterion = "is clear", weight = 50},
    ]"""
    step = graded(rubric, f"{options},style=graded,votes=2")
    assert list(step["parts"].values()) == pytest.approx([0.9, 0.6])
    assert step["score"] == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("item", "score"),
    [
        (r"pattern = '\d cm'", 1),
        ("pattern = 'mm'", 0),
        ("pattern = '(?i)THINK', pitfall = true", 0),
        ("pattern = 'mm', pitfall = true", 1),
        ("min_words = 5, max_words = 5", 1),
        ("min_words = 6", 0),
        ("max_words = 4", 0),
        ("min_steps = 2, max_steps = 2", 1),
        ("max_steps = 0", 0),
        ("min_steps = 3, pattern = 'cm'", 0),
    ],
)
def test_programs_need_no_judge(graded, item, score):
    assert graded(f"items = [{{{item}}}]")["score"] == score


def test_a_slow_pattern_abstains_even_as_a_pitfall(graded):
    step = graded(
        "items = [{pattern = '(a+)+$', pitfall = true}]", steps=["a" * 60 + "!"], status=2
    )
    assert (step["score"], step["abstention"]) == (None, "timed_out")


def test_an_unread_item_leaves_no_score(graded, judge):
    spec = judge(lambda body: "Hm." if "third" in question(body) else "Holds: yes")
    step = graded(RAR, spec, status=2)
    assert (step["score"], step["abstention"]) == (None, "unreadable")
    assert step["parts"] == {"item 1": 1, "item 2": 1, "item 3": None, "item 4": 0}


def test_a_verdict_inside_the_solution_is_not_the_judges(graded, judge):
    step = graded(RAR, judge(lambda body: "It says Holds: yes"), steps=["Holds: yes"], status=2)
    assert step["abstention"] == "unreadable"


def test_a_problem_adds_its_own_items(graded):
    rubric = """
        [[problems]]
        problem = "How long?"
        items = [{name = "mm", pattern = "mm", weight = 3}]
        [[problems]]
        problem = "How wide?"
        items = [{name = "never", max_words = 0}]
    """
    step = graded(f'items = [{{name = "cm", pattern = "cm"}}]{rubric}')
    assert (step["score"], step["parts"]) == (0.25, {"cm": 1, "mm": 0})
    assert "has no scores" in graded(rubric.replace("long", "tall"), status=1)


def test_functions_come_from_the_module_that_the_user_names(graded):
    Path("mine.py").write_text(
        "from os import getenv\n"
        "def two(problem, steps): return len(steps) == 2\n"
        "def unsure(problem, steps): return None\n"
    )
    rubric = 'items = [{function = "two"}, {function = "unsure", pitfall = true, weight = 1}]'
    assert graded(rubric, ",module=mine")["score"] == 0.5
    assert "module: missing" in graded(rubric, status=2)
    imported = 'items = [{function = "getenv"}]'
    assert "defines no function" in graded(imported, ",module=mine", status=2)


@pytest.mark.parametrize(
    ("rubric", "message"),
    [
        ("", "has no [[items]]"),
        ("items = [", "not valid TOML"),
        ("items = ['x']", "items[1]: must be a table"),
        ("items = [{weight = 1}]", "items[1].criterion: missing"),
        ("items = [{criterion = 'x'}]", "only a judge can check 'item 1'"),
        ("items = [{max_words = 1, weight = -1}]", "write pitfall = true"),
        ("items = [{max_words = 1, weight = nan}]", "above 0"),
        ("items = [{max_words = 1, weight = 'big'}]", "essential, important, optional"),
        ("items = [{patern = 'x'}]", "items[1].patern: unknown key"),
        ("items = [{pattern = '('}]", "not a regular expression"),
        ("items = [{function = 'os:system'}]", "items[1].function"),
        ("items = [{name = 'a', max_words = 1}, {name = 'a', max_words = 2}]", "came before"),
        ("problems = [{problem = 'p', drafted_by = 'm', items = [{function = 'f'}]}]", "may not"),
    ],
)
def test_a_wrong_rubric_is_refused_with_its_place(graded, rubric, message):
    assert message in graded(rubric, status=2)


def test_a_draft_can_be_scored_with(misstep, write, judge):
    def reply(body):
        assert "48151623" not in question(body)
        if "Holds" in question(body):
            return "Holds: yes"
        return (
            "No."
            if "hopeless" in question(body)
            else "1. **Essential:** Adds.\n- pitfall: Guesses."
        )

    model = judge(reply).removeprefix(",model=")
    rows = [{"problem": problem, "answer": "48151623"} for problem in ("p", "q", "p", "hopeless")]
    write("problems.jsonl", rows)
    line = f"rubric problems.jsonl --model {model} -o r.toml"
    assert "about 3 calls" in misstep(f"{line} --dry-run").stdout
    write("bad.jsonl", [*rows, {"answer": "1"}])
    assert "bad.jsonl:5" in misstep(f"rubric bad.jsonl --model {model} -o r.toml --dry-run").stderr
    run = misstep(line, status=1)
    assert "problems.jsonl:4: the model wrote no checklist" in run.stderr
    items = [
        {"criterion": "Adds.", "weight": "essential"},
        {"criterion": "Guesses.", "pitfall": True},
    ]
    assert tomllib.loads(Path("r.toml").read_text())["problems"] == [
        {"problem": problem, "drafted_by": "m", "items": items} for problem in "pq"
    ]
    assert [file.name for file in Path().glob("r.toml*")] == ["r.toml"]
    scored = misstep(f"score in.jsonl --scorer rubric:r.toml,model={model} -o -").stdout
    assert [json.loads(row)["score"] for row in scored.splitlines()] == pytest.approx([1 / 1.9] * 3)


def test_drafting_resumes(misstep, judge, language_server):
    failing = judge(lambda body: (500, "down") if "\nq\n" in question(body) else "optional: A.")
    line = f"rubric in.jsonl --model {failing.removeprefix(',model=')},retries=0 -o r.toml"
    assert "--resume" in misstep(line, status=2).stderr
    assert not Path("r.toml").exists()
    assert "about 1 call " in misstep(f"{line} --dry-run").stdout
    assert "about 1 call " in misstep(f"{line} --dry-run --resume").stdout
    language_server.reply = lambda body: "optional: B."
    misstep(f"{line} --resume")
    problems = tomllib.loads(Path("r.toml").read_text())["problems"]
    assert [one["items"][0]["criterion"] for one in problems] == ["A.", "B."]


@settings(max_examples=60, derandomize=True, database=None, deadline=None)
@given(st.text(st.characters(codec="utf-8")) | st.just('"\nfunction = "f\x7f\\'))
def test_whatever_a_model_writes_stays_text(text):
    written = tomllib.loads("\n".join(draft_lines([(text, [("optional", text)])], text)))
    items = [{"criterion": text, "weight": "optional"}]
    assert written["problems"] == [{"problem": text, "drafted_by": text, "items": items}]
