"""No verdict is not a pass: in the summary, the exit status, the filter, the cache and resuming."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import misstep as api

SUMS = [
    {"id": f"t{n}", "problem": f"Double {n}.", "steps": ["Use a product.", f"{n} × 2 = {2 * n}"]}
    for n in (11, 12, 13)
]
GOOD = "It holds.\nScore: 0.9"
RUBBISH = "Purple monkeys."
OVERFLOW = (400, {"error": {"code": "context_length_exceeded", "message": "too long"}})
JUDGE = '{{kind = "judge", model = "m", url = "{url}", api = "chat"}}'
WRAPPERS = {
    "judge": JUDGE,
    "veto": f'{{{{kind = "veto", scorer = {JUDGE}, by = {{{{kind = "checks"}}}}}}}}',
    "ensemble": f'{{{{kind = "ensemble", parts = [{{{{scorer = {JUDGE}}}}}, '
    '{{scorer = {{kind = "checks"}}, weight = 3.0}}]}}',
    "escalation": f'{{{{kind = "escalate", cheap = {{{{kind = "checks"}}}}, costly = {JUDGE}, '
    "unsure = [0, 1]}}",
    "calibrated": f'{{{{kind = "calibrated", scorer = {JUDGE}, method = "temperature", '
    "temperature = 2.0}}",
    "outcome": f'{{{{kind = "combine", how = "sum", weight = 0.1, outcome = {JUDGE}, '
    'steps = {{kind = "checks"}}}}',
}


def asked(body):
    return body["messages"][0]["content"]


def fails_on_the_last_step_of_t12(body):
    return RUBBISH if "12 × 2" in asked(body) else GOOD


@pytest.fixture
def judge(language_server, write):
    write("sums.jsonl", SUMS)
    return f"--scorer judge:m,url={language_server.url},api=chat,concurrency=1"


@pytest.fixture
def kept(misstep):
    def kept(flags="", file="out.jsonl"):
        rows = misstep(f"filter {file} {flags}").stdout.splitlines()
        return [json.loads(row)["id"] for row in rows]

    return kept


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (RUBBISH, "not in the form that was asked for; use a more able model. It said: 'Purple"),
        ({"content": "Score: 0.9 or", "finish_reason": "length"}, "256 tokens; raise max_tokens"),
        ("<think>Score: 0.9</think>", "empty, or held only thinking"),
        (OVERFLOW, "do not fit in the model's context"),
    ],
)
def test_a_run_without_a_verdict_fails_and_says_why(
    misstep, judge, language_server, kept, reply, cause
):
    language_server.reply = lambda body: reply
    run = misstep(f"score sums.jsonl {judge} -o out.jsonl", 2)
    assert "gave no verdict" in run.stderr and cause in run.stderr
    assert "0 with no fault found" in run.stdout
    for flags in "", "--no-fault", "--faulty", "--best", "--min-score 0":
        assert kept(flags) == []


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_no_wrapper_hides_a_failed_judge(misstep, judge, language_server, kept, read, wrapper):
    table = WRAPPERS[wrapper].format(url=language_server.url)
    Path("r.toml").write_text(f"format_version = 1\nscorer = {table}\n")
    language_server.reply = fails_on_the_last_step_of_t12
    said = misstep("score sums.jsonl --scorer r.toml -o out.jsonl").stdout
    assert "2 with no fault found, 1 that the scorer failed on" in said
    assert "t12  step 2: no verdict (" in said and "not in the form that was asked for" in said
    assert [row.get("failed_steps") for row in read("out.jsonl")] == [None, [1], None]
    assert kept() == kept("--no-fault") == kept("--min-score 0") == ["t11", "t13"]
    assert "left out 1 that the scorer failed on" in misstep("filter out.jsonl").stderr
    result = api.score(SUMS[1]["problem"], SUMS[1]["steps"], scorer="r.toml")
    assert (result.failed_steps, result.is_clean) == ((1,), False)
    assert "no verdict on step 2" in result._repr_html_()

    labelled = misstep("label sums.jsonl --method scorer --scorer r.toml -o -")
    assert [json.loads(row)["id"] for row in labelled.stdout.splitlines()] == ["t11", "t13"]
    assert "on which the scorer failed" in labelled.stderr

    language_server.reply = lambda body: RUBBISH
    assert "gave no verdict" in misstep("score sums.jsonl --scorer r.toml", 2).stderr


@pytest.mark.parametrize("wrapper", ["judge", "ensemble", "escalation", "outcome"])
def test_rows_from_before_steps_named_a_failure(
    misstep, judge, language_server, kept, read, write, wrapper
):
    table = WRAPPERS[wrapper].format(url=language_server.url)
    Path("r.toml").write_text(f"format_version = 1\nscorer = {table}\n")
    language_server.reply = fails_on_the_last_step_of_t12
    misstep("score sums.jsonl --scorer r.toml -o out.jsonl")
    rows = read("out.jsonl")
    del rows[1]["failed_steps"], rows[1]["steps"][1]["failure"]
    write("old.jsonl", rows)
    assert kept(file="old.jsonl") == ["t11", "t13"]


def test_a_fault_stands_beside_a_failure(misstep, judge, language_server, write, kept):
    write("sums.jsonl", [SUMS[0], {"id": "slip", "problem": "p", "steps": ["12 × 2 = 26"]}])
    language_server.reply = fails_on_the_last_step_of_t12
    said = misstep(f"score sums.jsonl {judge} --scorer checks -o out.jsonl").stdout
    assert "1 with a fault, 0 corrected, 1 with no fault found\n" in said
    assert kept("--faulty") == ["slip"]


def test_nothing_to_check_is_no_failure(misstep, write, kept):
    prose = {"id": "prose", "problem": "Why?", "steps": ["Because it rains."]}
    write("prose.jsonl", [prose, {"id": "garbled", "problem": "p", "steps": ["5 + 7 = × 2"]}])
    said = misstep("score prose.jsonl -o out.jsonl").stdout
    assert "1 with no fault found (1 of them with no score), 1 that the scorer failed on" in said
    assert kept() == ["prose"]


@pytest.mark.parametrize(
    "command",
    [
        "evaluate in.jsonl",
        "select in.jsonl",
        "label in.jsonl --method scorer -o labels.jsonl",
        "audit in.jsonl --sample 1",
    ],
)
def test_other_commands_fail_too(misstep, judge, language_server, command):
    language_server.reply = lambda body: RUBBISH
    assert "It said: 'Purple monkeys.'" in misstep(f"{command} {judge}", 2).stderr


def test_a_failed_trace_is_no_hit_for_being_clean(misstep, judge, language_server, write):
    write("labelled.jsonl", [row | {"label": -1} for row in SUMS])
    language_server.reply = fails_on_the_last_step_of_t12
    [file] = json.loads(misstep(f"evaluate labelled.jsonl {judge} --json").stdout)["files"]
    assert (file["failed"], file["clean_accuracy"]) == (1, pytest.approx(2 / 3))


def cached_replies():
    with closing(sqlite3.connect("cache/replies.sqlite")) as database:
        return [json.loads(row[0])["text"] for row in database.execute("SELECT reply FROM replies")]


@pytest.mark.parametrize("reply", [RUBBISH, {"content": GOOD, "finish_reason": "length"}])
def test_an_unreadable_reply_is_not_cached(misstep, judge, language_server, reply):
    command = f"score sums.jsonl {judge},cache=cache"
    language_server.reply = lambda body: reply
    misstep(command, 2)
    assert cached_replies() == []
    language_server.reply = lambda body: GOOD
    assert "3 with no fault found" in misstep(command).stdout


def test_rubbish_that_was_cached_before_is_asked_for_again(misstep, judge, language_server):
    command = f"score sums.jsonl {judge},cache=cache"
    language_server.reply = lambda body: GOOD
    misstep(command)
    with closing(sqlite3.connect("cache/replies.sqlite")) as database, database:
        database.execute("UPDATE replies SET reply = replace(reply, 'Score', 'Snore')")
    said = misstep(command).stdout
    assert "3 with no fault found" in said and "asked again" not in said
    assert set(cached_replies()) == {GOOD}


def test_a_verdict_from_a_second_try_is_not_paid_for_again(misstep, judge, language_server):
    command = f"score sums.jsonl {judge},cache=cache"
    language_server.reply = lambda body: GOOD if "Be brief" in asked(body) else RUBBISH
    misstep(command)
    assert "Spent: 0 calls" in misstep(command).stdout


def test_a_judge_in_memory_does_not_remember_its_failures(judge, language_server):
    from misstep.scorers.specs import load_scorer

    scorer = load_scorer([judge.removeprefix("--scorer ")]).scorer
    for reply, is_clean in (RUBBISH, False), (GOOD, True):
        language_server.reply = lambda body, reply=reply: reply
        assert api.score("p", ["Think."], scorer=scorer).is_clean is is_clean


@pytest.mark.parametrize("flag", ["--resume", ""])
def test_going_on_asks_again_only_about_failed_rows(
    misstep, judge, language_server, read, monkeypatch, flag
):
    monkeypatch.setattr("misstep.scorers.jobs.score.BATCH_ROWS", 1)
    command = f"score sums.jsonl {judge},retries=0 -o out.jsonl"

    def at_first(body):
        if "Double 13" in asked(body):
            return 500, {"error": {"message": "down"}}
        return RUBBISH if "Double 11" in asked(body) else GOOD

    language_server.reply = at_first
    misstep(command, 2)
    language_server.reply, language_server.requests[:] = lambda body: GOOD, []
    assert "3 with no fault found" in misstep(f"{command} {flag}").stdout
    assert not any("Double 12" in asked(body) for body in language_server.requests)
    assert [row["id"] for row in read("out.jsonl")] == ["t11", "t12", "t13"]
    assert not list(Path().glob("out.jsonl.*"))


def test_the_best_is_chosen_in_the_groups_of_credit(misstep, write, kept):
    def row(name, passage, result, **more):
        steps = [f"6 × 7 = {result}"]
        return {"id": name, "problem": "How many?", "passages": [passage], "steps": steps, **more}

    rows = [row("a", "Hens.", 41), row("b", "Hens.", 42), row("c", "Geese.", 40)]
    write("asked.jsonl", rows)
    misstep("score asked.jsonl -o out.jsonl")
    assert kept("--best") == ["b", "c"]


def test_a_row_with_a_failed_step_is_not_the_best(misstep, judge, language_server, write, kept):
    write("sums.jsonl", [row | {"problem": "Double it."} for row in SUMS[1:]])
    scores = {"12 × 2": RUBBISH, "13 × 2": "Score: 0.6"}
    language_server.reply = lambda b: next((scores[k] for k in scores if k in asked(b)), GOOD)
    misstep(f"score sums.jsonl {judge} -o out.jsonl")
    assert kept("--best") == ["t13"]


@pytest.mark.parametrize("command", ["score", "label --method scorer"])
def test_a_run_without_a_verdict_leaves_an_earlier_output(misstep, judge, language_server, command):
    language_server.reply = lambda body: GOOD
    misstep(f"{command} sums.jsonl {judge} -o out.jsonl")
    paid_for, language_server.reply = Path("out.jsonl").read_bytes(), lambda body: RUBBISH
    for _ in range(2):
        assert (
            "out.jsonl is as it was"
            in misstep(f"{command} sums.jsonl {judge} -o out.jsonl", 2).stderr
        )
    assert Path("out.jsonl").read_bytes() == paid_for


def test_resuming_a_finished_run_asks_only_for_its_failed_rows(
    misstep, judge, language_server, kept
):
    language_server.reply = fails_on_the_last_step_of_t12
    misstep(f"score sums.jsonl {judge} -o out.jsonl")
    language_server.reply, language_server.requests[:] = lambda body: GOOD, []
    misstep(f"score sums.jsonl {judge} -o out.jsonl --resume")
    assert all("Double 12." in asked(body) for body in language_server.requests)
    assert kept() == ["t11", "t12", "t13"]
    assert not list(Path().glob("out.jsonl.*"))


def test_credit_fails_on_rows_without_a_verdict(misstep, judge, language_server):
    language_server.reply = lambda body: RUBBISH
    misstep(f"score sums.jsonl {judge} -o out.jsonl", 2)
    assert "gave no verdict" in misstep("credit out.jsonl -o credited.jsonl", 2).stderr
