"""Alignment with a gold trace."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from misstep import MisstepError, Step, Trace
from misstep.core.trace import Reference, ToolCall
from misstep.scorers.specs import load_scorer

MEASURES = ["edit", "overlap", "rouge", "bleu"]
GOLD = A, B, C, D = [
    "There are 14 trays of 6 muffins.",
    "Multiplying gives 14 × 6 = 84.",
    "She sells 30, so 84 - 30 = 54 remain.",
    "Answer: 54",
]
ASIDE = "Baking on Sundays would be lovely"


def scored(steps, gold=GOLD, measure="rouge", aggregate=None, **more):
    steps = tuple(Step(step) if isinstance(step, str) else step for step in steps)
    trace = Trace("p", steps, reference=Reference(steps=tuple(gold)), **more)
    return load_scorer([f"gold,measure={measure}"], aggregate=aggregate).score([trace])[0]


def calling(*calls):
    text, made = "Let me see.", []
    for name, arguments in calls:
        start, text = len(text) + 1, f"{text}\n{name}({arguments})"
        made.append(ToolCall(name, arguments, span=(start, len(text))))
    return Step(text, calls=tuple(made))


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize(
    ("steps", "faults"),
    [
        (GOLD, {}),
        ([f"Step {i}: {step}" for i, step in enumerate(GOLD, 7)], {}),
        ([A, f"{B} {C}", D], {}),
        ([A, B, f"{C} {D}"], {}),
        ([A, B, "She sells 30,", "so 84 - 30 = 54 remain.", D], {}),
        ([A, C, D], {1: "missing gold step 2 before this step: Multiplying"}),
        ([C, D], {0: "missing gold steps 1 and 2 before"}),
        ([A, B, C], {2: "missing gold step 4 at the end: Answer: 54"}),
        ([A, ASIDE, B, C, D], {1: "extra step"}),
        ([A, B, B, C, D], {2: "extra step"}),
        ([A, B, C, D, ""], {4: "extra step"}),
        ([A, ASIDE, C, D], {1: "differs from gold step 2: expected Multiplying"}),
        ([A, f"{C} {ASIDE}", D], {1: "missing gold step 2"}),
    ],
)
def test_cases(steps, faults, measure):
    found = scored(steps, measure=measure).steps
    assert {i for i, step in enumerate(found) if step.status == "fault"} == set(faults)
    for index, reason in faults.items():
        assert found[index].reason.startswith(reason)
        assert found[index].evidence[0].kind[:5] == reason[:5]


def test_order_matters():
    assert scored([A, C, B, D]).first_error == 1


def test_each_measure_is_kept_and_worked_by_hand():
    [step] = scored(["a b d c"], ["a b c d"], "overlap").steps
    bleu = (4 / 4 * 1 / 3 * 1 / (2 * 2) * 1 / (4 * 1)) ** (1 / 4)  # unmatched orders are smoothed
    assert step.parts == pytest.approx({"edit": 5 / 7, "overlap": 1, "rouge": 3 / 4, "bleu": bleu})
    assert step.score == 1


@settings(max_examples=40, derandomize=True, deadline=None)
@given(*[st.lists(st.sampled_from("abcde"), min_size=1, max_size=12).map(" ".join)] * 2)
def test_rouge_is_the_usual_librarys(own, gold):
    from rouge_score.rouge_scorer import RougeScorer

    expected = RougeScorer(["rougeL"]).score(gold, own)["rougeL"].fmeasure
    assert scored([own], [gold]).score == pytest.approx(expected)


@pytest.mark.parametrize("measure", MEASURES)
@pytest.mark.parametrize(
    ("gold", "near", "far"),
    [
        ("x + y ≤ z", "x + y ≥ z", "x - y ≥ z"),
        ("всего будет двенадцать яблок", "всего будет двенадцать груш", "он ушёл домой"),
        ("一共有十二个苹果", "一共有十二个橘子", "他回家了"),
    ],
)
def test_symbols_and_other_scripts_count(gold, near, far, measure):
    assert 1 > scored([near], [gold], measure).score > scored([far], [gold], measure).score


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(2, 6), st.booleans()), min_size=2, max_size=7))
def test_leaving_steps_out_does_not_pay(plan):
    gold = [[f"{letter}{'x' * n}" for n in range(6)] for letter in "abcdefg"[: len(plan)]]
    steps = [" ".join(words[:known]) for words, (known, _) in zip(gold, plan, strict=True)]
    kept = [step for step, (_, keep) in zip(steps, plan, strict=True) if keep] or steps[:1]
    gold = list(map(" ".join, gold))
    for aggregate in ("min", "product", "mean") if kept != steps else ():
        whole, short = (scored(s, gold, aggregate=aggregate).score for s in (steps, kept))
        assert short < whole


def test_the_mean_counts_each_missing_step_as_zero():
    gold = [f"{letter} {letter}x" for letter in "abcdefghij"]
    result = scored(gold[:3], gold, aggregate="mean")
    assert result.score == pytest.approx(3 / 10)
    assert result.steps[0].reason == "matches gold step 1; lowered for 7 missing steps"


def test_an_open_trace_is_not_missing_its_end():
    assert scored([A, B], is_open=True).score == 1
    assert scored([A, C], is_open=True).first_error == 1


@pytest.mark.parametrize(
    ("gold", "is_same"),
    [
        ('pay({"to":"Zo\\u00eb","sum":100.0})', True),
        ('Another thought.\n\npay({"sum": 100, "to": "Zoë"})', True),
        ("pay(sum=100, to='Zoë')", True),
        ('<tool_call>{"name": "pay", "arguments": {"to": "Zoë", "sum": 100}}</tool_call>', True),
        ('Thought: So.\nAction: pay\nAction Input: {"to": "Zoë", "sum": 100}', True),
        ('pay({"sum": 1000, "to": "Zoë"})', False),
        ('pay({"sum": "100", "to": "Zoë"})', False),
        ('pay({"sum": 100, "to": "zoë"})', False),
        ('repay({"sum": 100, "to": "Zoë"})', False),
        ('pay({"sum": 100, "to": "Zoë")', False),
        ("Let me see. I pay the sum 100 to Zoë.", False),
    ],
)
def test_calls_compare_by_name_and_arguments(gold, is_same):
    result = scored([calling(("pay", '{"sum": 100, "to": "Zoë"}'))], [gold])
    assert result.score == 1 if is_same else result.score < 0.5


def test_parallel_calls():
    calls = ("read", '{"n": 1}'), ("list", "{}")
    assert scored([calling(*calls)], ['list()\nread({"n": 1})']).score == 1
    assert scored([calling(*calls)], ['read({"n": 1})', "list({})"]).score == 1
    step = calling(*calls)
    [evidence] = scored([step], ['read({"n": 1})\nlist({"all": true})']).steps[0].evidence
    assert (evidence.tool, evidence.span) == ("list", step.calls[1].span)
    assert evidence.expected == 'list({"all": true})'


@pytest.mark.parametrize(("steps", "gold"), [(["a"] * 1000, ["a"] * 21), (["a" * 100_001], ["a"])])
def test_past_a_limit(steps, gold):
    result = scored(steps, gold)
    assert (result.score, result.steps[0].abstention) == (None, "too_long")


def test_no_gold_trace():
    recipe, trace = load_scorer(["gold"]), Trace("p", (Step("a"),), id=7)
    with pytest.raises(MisstepError, match="gold on trace 7: the trace came without a reference"):
        recipe.score([trace])
    trace = replace(trace, reference=Reference("54", (" ",)))
    assert "gold on trace 7: there is no gold trace" in recipe.why_no_scores(trace)
    [result] = recipe.score([trace])
    assert result.score is None and "no gold trace" in result.steps[0].reason


def test_a_file_is_scored_and_select_refuses_those_scores(folder, misstep):
    Path("in.jsonl").write_text(
        json.dumps({"problem": "p", "steps": [A, B, D], "gold_steps": GOLD})
    )
    assert (
        "step 3: missing gold step 3" in misstep("score in.jsonl --scorer gold -o s.jsonl").stdout
    )
    assert "reads references" in " ".join(misstep("select s.jsonl", status=2).stderr.split())


def test_a_missing_extra_prints_its_install_command(monkeypatch):
    monkeypatch.setattr("misstep.scorers.kinds.find_spec", lambda name: None)
    with pytest.raises(MisstepError, match=r"rouge-score, sacrebleu: .*pip install .*rapidfuzz"):
        load_scorer(["gold"])


@pytest.mark.parametrize(
    "command",
    [
        "search in.jsonl --policy py:policy:step --scorer gold",
        "search in.jsonl --policy py:policy:step --outcome-scorer gold",
        "select in.jsonl --scorer gold --scorer checks",
    ],
)
def test_search_and_select_refuse_references(folder, misstep, command):
    Path("policy.py").write_text("def step(problem, steps): return '1'")
    Path("in.jsonl").write_text(json.dumps({"problem": "p", "steps": [A], "gold_steps": GOLD}))
    assert "reads references" in " ".join(misstep(command, status=2).stderr.split())
