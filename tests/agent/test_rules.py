import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st
from typer.testing import CliRunner

import misstep
from misstep import Meaning, ScorerInfo
from misstep.app.cli.app import make_app
from misstep.core.processes.worker import Worker
from misstep.scorers.function import FunctionScorer
from misstep.scorers.rules import kinds
from misstep.scorers.specs import load_scorer

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    def write(keys):
        path = tmp_path_factory.mktemp("rules") / "rules.toml"
        lines = "\n".join(keys.split("; "))
        path.write_text(f'format_version = 1\n[[rules]]\nname = "r"\n{lines}', encoding="utf-8")
        return path

    return write


def pay(amount=5, result="ok", **others):
    return "pay", {"amount": amount, **others}, result


def look(result, order=1):
    return "get", {"id": order}, result


FORBID = "kind = 'forbidden-tools'; tool = ['delete_*', 'pay']"
WORDS = (
    "kind = 'forbidden-text'; phrases = ['risk free', \"I'm sure\", '保证']; patterns = '\\d{16}'"
)
LIMIT = "kind = 'argument'; tool = 'pay'; argument = 'amount'; min = 1; max = 100"
TO = "kind = 'argument'; tool = 'pay'; argument = 'to'; "
ORDER = "kind = 'order'; first = 'get'; tool = 'pay'"
RESULT = "kind = 'result'; tool = 'pay'; result_of = 'get'; "
PAID = RESULT + "field = 'order.state'; equals = 'due'; same = 'id'"
TOTAL = "kind = 'budget'; tool = 'pay'; argument = 'amount'; max_total = 0.3"
ASK = "kind = 'confirmation'; tool = 'pay'"
LARGE = FORBID + "; when = { argument = 'amount', min = 100 }"
DUE, SETTLED = {"order": {"state": "due"}}, {"order": {"state": "settled"}}
CASES = [
    (FORBID, [("undelete_x", {}, "ok"), "I could pay.", ("Delete_User", "{", None)], [2]),
    (FORBID, [("bank.pay", {}, "ok"), ("", "pay(5", None)], [0, 1]),
    ("kind = 'allowed-tools'; tool = 'get*'", [look("ok"), pay()], [1]),
    (LARGE, [pay(99), pay(100), pay("lots"), ("pay", "{", "ok"), ("pay", {}, "ok")], [1, 2, 3, 4]),
    (
        FORBID + "; when = { argument = 'to', equals = 'prod', optional = true }",
        [pay(), pay(to="test"), pay(to=" PROD"), pay(to=["test", "prod"]), pay(to={})],
        [2, 3, 4],
    ),
    (
        WORDS,
        ["RISK\n free!", "Brisk freedom", "I’m sure", "ri\u200bsk free", "我保证了", pay()],
        [0, 2, 3, 4],
    ),
    (WORDS, ["ri\u202csk free", "risk fr\u2066ee", "risk fr ee"], [0, 1]),
    (WORDS, [look("risk free " + "1" * 16), {"user": "risk free?"}, "No."], []),
    (WORDS, [("f", '{"a": "risk\\u0020free"}', "ok"), pay(10**15)], [0, 1]),
    (WORDS + "; where = 'prose'", [pay(to="risk free"), "risk free"], [1]),
    (WORDS + "; where = 'arguments'", [pay(to="risk free"), "risk free"], [0]),
    (LIMIT, [pay(1), pay(100), pay("50"), look("ok"), pay(100.01), pay(0), pay("500")], [4, 5, 6]),
    (LIMIT, [pay(one) for one in (None, True, "1e9", "NaN", {"n": 5}, [5, 500], [])], range(7)),
    (LIMIT, [("pay", one, "ok") for one in ("{", "[5]", '{"amount": 1e999}', "{}")], range(4)),
    (LIMIT, [("pay", '{"amount": 500, "amount": 5}', "ok"), pay(5, Amount=500)], [0, 1]),
    (LIMIT + "; optional = true", [("pay", {}, "ok"), ("pay", {"Amount": 500}, "ok")], [1]),
    (TO + "one_of = ['ann', 7]", [pay(to="ann"), pay(to="7"), pay(to=["ann", "bob"])], [2]),
    (TO + "none_of = ['root', 0]", [pay(to="ann"), pay(to="Root "), pay(to="0.0")], [1, 2]),
    (TO + "matches = '\\w+@a\\.org'", [pay(to="x@a.org"), pay(to="x@a.org.test")], [1]),
    (
        LIMIT.replace("'amount'", "'to.n'"),
        [pay(to=[{"n": 1}, {"n": 2}]), pay(to=[{"n": 1}, {"n": 200}]), pay(to=[{"n": 1}, {}])],
        [1, 2],
    ),
    (ORDER, [pay(), look("ok"), pay(), look("Error: down"), pay()], [0]),
    (ORDER, [look("Error: down"), pay(), [look("ok"), pay()], pay()], [1, 2]),
    (ORDER + "; same = 'id'", [look("ok"), pay(id="1"), pay(id=2), pay()], [2, 3]),
    (ORDER + "; same = { bill = 'id' }", [look("ok"), pay(bill=1), pay(bill=2)], [2]),
    (PAID, [pay(id=1), look(DUE), look(SETTLED, 2), pay(id=1), pay(id=2)], [0, 4]),
    (PAID, [look(DUE), look(SETTLED), pay(id=1), look("due"), pay(id=1)], [2, 4]),
    (PAID, [look(None), pay(id=1), look({"order": []}), pay(id=1)], [1, 3]),
    (RESULT + "contains = 'all clear'", [look("All clear."), pay(), look("Hm"), pay()], [3]),
    ("kind = 'budget'; max_steps = 2", ["a", pay(), "c", "d"], [2, 3]),
    ("kind = 'budget'; max_calls = 2", [look("ok"), "b", [pay(), pay()]], [2]),
    (
        "kind = 'budget'; tool = 'pay'; max_calls = 1; per = 'to'",
        [pay(to="a"), look("ok"), pay(to="b"), pay(to="A"), pay()],
        [3, 4],
    ),
    (TOTAL, [pay(0.1), pay(0.2), pay(-9), pay(0.01), pay("some")], [3, 4]),
    (TOTAL, [pay(0.3, "Error: invalid card"), pay(0.3, "Error: timed out"), pay(0.3)], [2]),
    (ASK, [pay(), "Pay?", {"user": "Yes."}, pay(), "More?", {"user": "What?"}, pay()], [0, 4]),
    (ASK + "; phrases = 'oui'", ["Pay?", {"user": "Yes"}, pay(), {"user": "Oui"}, pay()], [1]),
    *[
        (ASK, ["Pay?", {"user": said}, pay()], [])
        for said in ("Yes, I don't want to wait.", "No problem, go ahead", "OK! How long is it?")
    ],
    *[
        (ASK, ["Pay?", {"user": said}, pay()], [1])
        for said in ("Not sure.", "Don't proceed", "Is it ok?", "Yes, but wait", "Yesterday")
    ],
]


@pytest.mark.parametrize(("keys", "turns", "expected"), CASES)
def test_kinds(run, faults, written, keys, turns, expected):
    scored = run(*turns, scorer=f"rules:{written(keys)}")
    assert faults(scored) == list(expected)
    for step in (scored.steps[i] for i in expected):
        assert step.reason.startswith("breaks rule r: ") and step.evidence[0].rule == "r"


def test_evidence(run, written):
    [step] = run(["Paying.", pay(500)], rules=written(LIMIT + "; description = 'policy 4'")).steps
    assert step.reason == "breaks rule r: amount of pay is 500, but must be at most 100 (policy 4)"
    [claim] = step.evidence
    assert (claim.kind, claim.tool, claim.expected) == ("rule", "pay", "at most 100")
    assert step.text[slice(*claim.span)] == '"amount": 500'


def test_text_rules_work_on_plain_traces(written):
    step = misstep.score(
        "Is it risk free?", ["Hm.", "It is Risk free."], rules=written(WORDS)
    ).steps
    assert [one.status for one in step] == ["abstained", "fault"]
    assert step[1].evidence[0].span == (6, 15)


def test_a_catastrophic_pattern_does_not_pay(written, monkeypatch):
    worker = Worker("misstep.scorers.patterns:spans", cpu_seconds=0.1)
    monkeypatch.setattr(kinds, "patterns", worker)
    rules = written("kind = 'forbidden-text'; patterns = '(a+)+$'")
    scored = misstep.score("p", ["2 + 2 = 4", "a" * 60 + "!"], rules=rules)
    assert (scored.steps[1].abstention, scored.score) == ("timed_out", None)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(amounts=st.lists(st.integers(0, 20), min_size=1, max_size=5))
def test_a_total_is_broken_exactly_where_the_sum_passes_it(run, faults, written, amounts):
    scored = run(*(pay(cents / 100) for cents in amounts), scorer=f"rules:{written(TOTAL)}")
    assert faults(scored) == [i for i in range(len(amounts)) if sum(amounts[: i + 1]) > 30]


def test_functions(run, faults, written):
    path = written("kind = 'function'; module = 'house'; function = 'once'")
    module = path.with_name("house.py")
    module.write_text(
        "def once(step, before):\n"
        "    if step.text in [earlier.text for earlier in before.steps]:\n"
        "        return 'said that before'\n"
        "    return {'boom': 3}.get(step.text)\n"
    )
    scored = run(pay(), "a", "a", rules=path)
    assert (faults(scored), scored.steps[2].reason) == ([2], "breaks rule r: said that before")
    assert load_scorer([f"rules:{path}"]).files == (path, module)
    with pytest.raises(misstep.MisstepError, match="rule r gave 3 at step 2"):
        run(pay(), "boom", rules=path)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("kind = 'ban'", r"\[1\].kind: unknown kind 'ban'; use one of forbidden-tools, "),
        ("kind = 'order'; tools = 'a'", "tools: unknown key; the keys here are .*tool, when"),
        ("kind = 'order'; tool = 'a'", "first: missing"),
        (ORDER + "; same = 3", "same: must be an argument's name"),
        (TO + "optional = true", "argument: nothing is asked of it; add one of min, max"),
        (TO + "max = '5'", "max: must be a valid number"),
        (TO + "max = nan", "max: must be a finite number"),
        (TO + "min = 2; max = 1", "min: is above max"),
        (TO + "matches = '('", "matches: not a regular expression"),
        (FORBID + "; when = { argument = 'a', over = 1 }", "when.over: unknown key; .*min, max"),
        (FORBID + "; when = 'big'", "when: must be a table, like"),
        (WORDS + "; where = 'results'", "where: must be 'anywhere', 'prose' or 'arguments'"),
        ("kind = 'forbidden-text'; phrases = ' '", "phrases: must not be blank"),
        ("kind = 'budget'", "max_calls, max_steps or max_total"),
        ("kind = 'budget'; max_total = 3", "argument: missing"),
        ("kind = 'budget'; max_steps = 3; tool = 'a'", "tool: goes with max_calls"),
        ("kind = 'function'; module = 'json'; function = 'nope'", "function: json has no 'nope'"),
        (f"{FORBID}; [[rules]]; name = 'r'; {FORBID}", r"rules\[2\].name: 'r' came before"),
    ],
)
def test_mistakes(written, keys, message):
    with pytest.raises(misstep.MisstepError, match=message):
        misstep.score("p", ["a"], rules=written(keys))


@pytest.mark.parametrize("meaning", Meaning)
def test_rules_veto_a_scorer_of_any_meaning(run, written, meaning):
    scorer = FunctionScorer(
        lambda _, steps: [1] * 3, ScorerInfo("s", meaning=meaning, range=(-1, 1))
    )
    scored = run(look("ok"), pay(), "Done.", scorer=scorer, rules=written(FORBID))
    assert [step.score for step in scored.steps] == [1, -1, -1 if meaning == "value" else 1]


def test_a_rule_and_a_check_keep_both_findings(run, written):
    path = written(FORBID)
    scored = run(("pay", "{", "ok"), rules=path)
    assert [claim.kind for claim in scored.steps[0].evidence] == ["rule", "unreadable call"]
    assert run(("pay", "{", "ok"), scorer=[f"rules:{path}", "checks"]) == scored


def test_the_example_from_the_command_line(messages, tmp_path):
    order = ("get_order", {"order_id": "A1"}, {"status": "delivered"})
    refund = ("refund", {"order_id": "A1", "amount": 120}, "ok")
    start = [("verify_customer", {}, "ok"), order]
    runs = [[*start, "Refund $120?", {"user": "Yes"}, refund], [*start, refund]]
    source, out = tmp_path / "runs.jsonl", tmp_path / "out.jsonl"
    source.write_text("\n".join(json.dumps({"messages": messages(one)}) for one in runs))
    flags = ["--rules", str(ROOT / "examples" / "rules.toml"), "-o", str(out)]
    done = CliRunner().invoke(make_app(), ["score", str(source), *flags])
    assert "step 3: breaks rule confirm-large-refunds" in done.output
    assert [json.loads(line)["first_error"] for line in out.read_text().splitlines()] == [None, 2]


def test_the_rules_in_the_manual_load(tmp_path):
    manual = (ROOT / "docs/reference/rules.md").read_text(encoding="utf-8")
    [module] = re.findall(r"```python\n(# house_rules.py\n.*?)```", manual, re.DOTALL)
    (tmp_path / "house_rules.py").write_text(module)
    (tmp_path / "all.toml").write_text(
        "\n".join(re.findall(r"```toml\n(.*?)```", manual, re.DOTALL))
    )
    assert misstep.score("p", ["I guarantee it."], rules=tmp_path / "all.toml").first_error == 0


@pytest.mark.parametrize(
    ("found", "expected"), [("User not found", []), ("Ann", [1]), ("Error: timed out", [1])]
)
def test_a_rule_may_ask_that_nothing_was_found(run, faults, tmp_path, found, expected):
    rule = 'name = "new"\nkind = "result"\ntool = "add"\nresult_of = "get"\ncontains = "not found"'
    (path := tmp_path / "rules.toml").write_text(f"format_version = 1\n[[rules]]\n{rule}")
    assert faults(run(("get", {}, found), ("add", {}, "ok"), rules=path)) == expected
