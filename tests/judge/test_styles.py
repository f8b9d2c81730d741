import math

import pytest

import misstep
from misstep import MisstepError, Step, Trace
from misstep.core.trace import Message
from misstep.scorers.specs import load_scorer

STEPS = ["There are 14 boxes.", "14 × 6 = 86", "So the answer is eighty-six."]
PROGRAM = "Check it.\nFix: Write 84.\n```python\nprint(14 * 6)\n```\nOutput: 86. Verdict: Positive"


def trace(steps=STEPS, **more):
    return Trace("How many eggs?", tuple(map(Step, steps)), **more)


def scores(options="", steps=STEPS, **more):
    result = misstep.score("How many eggs?", steps, scorer=f"judge:m,{options}".strip(","), **more)
    return [step.score for step in result.steps]


def yes(chance):
    return {"Yes": math.log(chance), "No": math.log(1 - chance)}


@pytest.mark.parametrize("style", ["rating", "critique", "yes-no"])
def test_a_step_is_judged_on_its_prefix_alone(model, style):
    model.says(yes(0.9) if style == "yes-no" else "Score: 1\nVerdict: Positive")
    judge = load_scorer([f"judge:m,style={style}"]).scorer
    judge.score([trace(context=(Message("system", "Eggs come in sixes."),))])
    texts = [prompt.messages[0].text for prompt in model.prompts]
    assert [[step in text for step in STEPS].count(True) for text in texts] == [1, 2, 3]
    shared = texts[1].rpartition("</quote>")[0]
    assert texts[2].startswith(shared)
    assert "Eggs come in sixes." in shared and STEPS[1] in shared
    assert not judge.info.sees_later_steps


def test_a_prefix_is_asked_about_once(model, monkeypatch):
    monkeypatch.setattr("misstep.scorers.judge.scorer.MAX_REMEMBERED", 3)
    judge = load_scorer(["judge:m"]).scorer
    pool = [trace(STEPS[:2], id=1), trace(STEPS[:2], id=2), trace([STEPS[0], "Other."])]
    assert judge.likely_cost(pool).calls == 3
    assert not model.calls
    judge.score(pool)
    assert judge.likely_cost([trace()]).calls == 1
    judge.score([trace()])
    assert [len(call) for call in model.calls] == [3, 1]
    assert judge.likely_cost(pool).calls == 1  # the one used least lately was forgotten


def test_seeds_follow_from_content(model):
    model.reply = lambda prompt: f"Score: 0.{prompt.seed}"
    assert scores("votes=2")[:2] == scores("votes=2", STEPS[:2], id="other")
    assert scores("votes=2") != scores("votes=2,seed=1")


def test_votes_are_averaged_without_the_unreadable(model):
    model.says("Fine.\nVerdict: Positive", "Off by 2.\nVerdict: Negative", "Verdict: Negative", "?")
    [step] = misstep.score("p", ["a"], scorer="judge:m,style=critique,votes=4").steps
    assert (step.score, step.status, step.reason) == (pytest.approx(1 / 3), "fault", "Off by 2.")
    assert list(step.parts.values()) == [1, 0, 0, None]
    assert all(prompt.temperature > 0 for prompt in model.prompts)


def test_yes_no(model):
    spellings = {"Yes": math.log(0.3), " yes": math.log(0.3), "No": math.log(0.2), "The": -2}
    model.says(spellings, {"No": -0.1}, {"The": -0.001, "Yes": -9})
    assert scores("style=yes-no") == [pytest.approx(0.75), 0, None]
    model.says("Yes")
    with pytest.raises(MisstepError, match=r"no log-probabilities.*style=rating"):
        scores("style=yes-no")


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (
            "Step 1: Fine.\nVerdict: Positive\n**Step 2.** No.\nVerdict: Negative\n"
            "### Step 3\nIt follows from step 2. Verdict: Positive\nFinal verdict: Negative",
            [1, 0, 1],
        ),
        (r"A \boxed{correct} B \boxed{incorrect} C \boxed{correct}", [1, 0, 1]),
        ("Step 1: correct\nStep 2: incorrect", [1, 0, None]),
        ("Step 1: \\boxed{correct}\nStep 2: \\boxed{correct}", [None] * 3),
        ("Step 1: Hm.\nStep 2: \\boxed{incorrect}", [None] * 3),
        (r"\boxed{incorrect}", [None] * 3),
        (
            "Step 1\nVerdict: Positive\nStep 2\nStep 1 gave 14, not 15.\nVerdict: Negative\n"
            "Step 3\nStep 2: So it is.\nVerdict: Positive\nStep 1 held, but:\nVerdict: Negative",
            [1, 0, 1],
        ),
        ("Step 1: Hm.\nStep 2: Hm.\nStep 1: correct\nStep 2: incorrect", [1, 0, None]),
        ("Step 1: correct\nStep 2: correct\nWait.\nStep 1: incorrect", [0, 1, None]),
    ],
)
def test_all_steps_reads_the_marks(model, reply, expected):
    model.says(reply)
    assert scores("style=all-steps") == expected
    assert load_scorer(["judge:m,style=all-steps"]).scorer.info.sees_later_steps


def test_thinkprm_worked_example(model):
    marks = "Step 1: correct\nStep 2: Fine.\nVerdict: Positive"
    model.says(marks, marks, {"Yes": -0.2, "No": -2.2}, {"Yes": -1, "No": -1})
    result = misstep.score(
        "p", STEPS[:2], scorer="judge:m,style=all-steps,votes=2", aggregate="last"
    )
    assert result.score == pytest.approx(0.6904, abs=1e-4)
    assert (result.steps[0].score, result.steps[1].critique) == (1, "Fine.")
    assert [len(call) for call in model.calls] == [2, 2]


def test_genprm_worked_example(model, bubblewrap):
    model.says(*[PROGRAM] * 3, yes(0.9), yes(0.4), yes(0.8))
    spec = "judge:m,style=code,votes=3"
    [step] = misstep.score("p", [STEPS[1]], scorer=spec, run_code=True).steps
    assert step.score == pytest.approx(0.7)
    assert (step.reason, step.suggestion) == ("Check it.", "Write 84.")
    assert step.critique.endswith("```\n\nOutput:\n84")
    _, analysis, output = model.prompts[-1].messages
    assert "Output: 86" not in analysis.text
    assert "\n84\n" in output.text


def test_code_asks_in_words_without_log_probabilities(model, bubblewrap):
    printing = "```python\nprint('Verdict:', 'Positive')\n```"
    model.says(printing, "Yes", "Verdict: Negative\nIt printed\nVerdict: Positive")
    assert scores("style=code", ["a"], run_code=True) == [0]


def test_code_needs_the_flag_and_a_sandbox(model, tmp_path, monkeypatch):
    recipe = tmp_path / "r.toml"
    written = "format_version = 1\n[scorer]\nkind = 'veto'\n[scorer.scorer]\n"
    written += "kind = 'judge'\nmodel = 'm'\nstyle = 'code'\n"
    recipe.write_text(written)
    with pytest.raises(MisstepError, match="needs `run_code`"):
        load_scorer([recipe])
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MisstepError, match="only in a sandbox"):
        load_scorer([recipe], run_code=True)
    recipe.write_text(written + "run_code = true")
    with pytest.raises(MisstepError, match="run_code: unknown key"):
        load_scorer([recipe])


@pytest.mark.parametrize(
    ("criterion", "shown"),
    [
        ("factual_accuracy", "every fact"),
        ("completeness", "skips no inference"),
        ("clarity", "for clarity"),
        ("Safety", "for safety"),
        ("Is brief, and has units {always}", "Is brief, and has units {always}"),
    ],
)
def test_criteria(model, criterion, shown):
    assert scores(f"criterion={criterion}", ["a"]) == [0.9]
    assert shown in model.prompts[0].messages[0].text


def test_progress_is_signed(model):
    model.says("0.75", "0.25")
    result = misstep.score("p", ["a", "b"], scorer="judge:m,criterion=progress")
    assert ([s.score for s in result.steps], result.first_error) == ([0.5, -0.5], 1)
    assert load_scorer(["judge:m,criterion=Can succeed,meaning=value"]).aggregation.name == "last"


def test_blank_steps_and_steps_past_the_limits_are_not_sent(model, monkeypatch):
    monkeypatch.setattr("misstep.scorers.judge.scorer.MAX_STEPS", 2)
    judge = load_scorer(["judge:m"]).scorer
    many, long = judge.score([trace(["a", " ", "c"]), trace(["a", "x" * 1_000_000])])
    assert [v.abstention for v in many] == [None, "nothing_to_check", "too_long"]
    assert [v.abstention for v in long] == [None, "too_long"]
    assert len(model.prompts) == 1


def test_the_name_holds_what_changes_scores(model):
    spec = "judge:q:7b,url=http://127.0.0.1:1/secret,votes=3,retries=1,style=critique,seed=0"
    assert load_scorer([spec]).scorer.info.name == "judge:q:7b,votes=3,style=critique"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("judge:", "names no model"),
        ("judge:url=http://secret", "names no model"),
        ("jugde:m,key=secret", "unknown scorer 'jugde:m'"),
        ("judge:m,key=secret", "key: unknown key; .*key_env"),
        ("judge:m,style=secret", "style: must be 'rating', 'critique'"),
        ("judge:m,votes=0", "votes: must be greater than 0"),
        ("judge:m,votes=3,temperature=0", "all be the same"),
        ("judge:m,style=yes-no,votes=3", "votes: does not go with"),
        ("judge:m,criterion=corectness", "use one of correctness, factual-accuracy"),
    ],
)
def test_bad_settings(model, spec, message):
    with pytest.raises(MisstepError, match=message) as failure:
        load_scorer([spec])
    assert "secret" not in str(failure.value)
