import json
import subprocess
import sys

import pytest
from hypothesis import given, settings, strategies as st

import misstep
from misstep.core.processes.worker import Worker
from misstep.credit.group import is_blamed
from misstep.scorers.checks.tools import calls

REFUND = {
    "type": "object",
    "properties": {
        "order": {"$ref": "#/$defs/order"},
        "amount": {"type": "number", "minimum": 0, "multipleOf": 0.01},
        "note": {"type": "string", "nullable": True, "format": "email"},
        "items": {"type": "array", "items": {"enum": ["hat", "mug"]}},
    },
    "required": ["order"],
    "additionalProperties": False,
    "$defs": {"order": {"type": "string", "pattern": "^A[0-9]+$"}},
}
TOOLS = [{"name": "refund", "parameters": REFUND}, {"name": "ping", "parameters": {}}]


def with_schema(run, schema, arguments):
    return run(("f", arguments, "ok"), tools=[{"name": "f", "parameters": schema}]).steps[0]


@pytest.mark.parametrize(
    ("name", "arguments", "kind", "marked"),
    [
        ("refund", {"order": "A1", "amount": 19.99, "note": None}, None, None),
        ("refund", {"order": "A1", "note": "formats are not asserted"}, None, None),
        ("ping", "", None, None),
        ("Refund", {"order": "A1"}, "unknown tool", 'Refund({"order": "A1"})'),
        ("refund", '{"order": "A1"', "unreadable call", 'refund({"order": "A1")'),
        ("ping", "{'a': 1}", "unreadable call", "ping({'a': 1})"),
        ("ping", '{"a": NaN}', "unreadable call", 'ping({"a": NaN})'),
        ("refund", "", "schema", "refund()"),
        ("refund", ["A1"], "schema", 'refund(["A1"])'),
        ("refund", {"order": "B1"}, "schema", '"order": "B1"'),
        ("refund", {"order": "A1", "amount": "5"}, "schema", '"amount": "5"'),
        ("refund", {"order": "A1", "amount": 0.005}, "schema", '"amount": 0.005'),
        ("refund", {"order": "A1", "items": ["hat", "cat"]}, "schema", '"items": ["hat", "cat"]'),
        ("refund", {"order": "A1", "x": 1}, "schema", 'refund({"order": "A1", "x": 1})'),
    ],
)
def test_tools_and_arguments(run, name, arguments, kind, marked):
    [step] = run(["Here goes.", (name, arguments, "ok")], tools=TOOLS).steps
    found = [(e.kind, step.text[slice(*e.span)], e.tool) for e in step.evidence]
    assert (step.score, found) == ((0, [(kind, marked, name)]) if kind else (1, []))


def test_the_reason_names_the_argument(run):
    [step] = run(("refund", {"order": "A1", "amount": -2}, "ok"), tools=TOOLS).steps
    assert step.reason.endswith("break its schema: amount: -2 is less than the minimum of 0")


def test_without_a_list_of_tools_any_name_passes(run, faults):
    assert faults(run(("anything", {}, None), ("anything", "{", None))) == [1]


def test_plain_text_calls_need_no_json(faults):
    text = "Thought: look.\nAction: Search[Paris]\nObservation: A city.\nAction: Buy[Paris]"
    assert faults(misstep.score("Where?", text, tools=["search"])) == [1]


@pytest.mark.parametrize(
    ("schema", "flaw"),
    [
        ({"type": "dict"}, 'type cannot be "dict"'),
        ({"required": "a"}, 'required cannot be "a"'),
        ("{not json", "not JSON"),
        ({"$ref": "#"}, "leads back to itself"),
        ({"$ref": "#/$defs/gone"}, "is not within it"),
        ({"oneOf": [{"$ref": "a.json"}, {"$ref": "b.json"}]}, "never fetched"),
        ({"properties": {"a": {"pattern": "\\p{L}"}}}, "cannot read its pattern"),
        ({"patternProperties": {"(": {}}}, "cannot be applied"),
    ],
)
def test_a_flawed_schema_is_named_and_costs_nothing(run, schema, flaw):
    step = with_schema(run, schema, {"a": "x"})
    assert (step.status, is_blamed(step)) == ("abstained", False)
    assert "the schema of f is invalid" in step.reason and flaw in step.reason


def test_references_are_never_fetched_or_opened(run, language_server, tmp_path):
    (tmp_path / "no.json").write_text("false")
    language_server.routes["/no.json"] = lambda body: "false"
    for target in ((tmp_path / "no.json").as_uri(), f"{language_server.url}/no.json"):
        for keyword in ("$ref", "$dynamicRef", "$schema"):
            assert with_schema(run, {keyword: target}, {}).score != 0
        schema = {"properties": {"a": {"$ref": target}}, "required": ["b"]}
        assert "'b' is a required property" in with_schema(run, schema, {"a": 1}).reason
    assert language_server.keys == []


def test_older_drafts_and_recursive_schemas_work(run):
    old = {"properties": {"n": {"minimum": 0, "exclusiveMinimum": True}}}
    assert [with_schema(run, old, {"n": n}).score for n in (0, 1)] == [0, 1]
    tree = {"type": "object", "additionalProperties": {"anyOf": [{"$ref": "#"}]}}
    deep = ('{"a":' * 49 + leaf + "}" * 49 for leaf in ("{}", "1"))
    assert [with_schema(run, tree, one).score for one in deep] == [1, 0]


@pytest.mark.parametrize("arguments", ["[" * 60 + "]" * 60, "[" * 9999, "1" * 5000])
def test_arguments_past_a_limit_do_not_pay(run, arguments):
    scored = run(("ping", {}, "ok"), ("ping", arguments, "ok"), tools=TOOLS)
    assert (scored.steps[1].abstention, scored.score) == ("too_long", None)


def test_a_catastrophic_pattern_is_stopped(run, monkeypatch):
    worker = Worker("misstep.scorers.checks.tools.validation:validate", cpu_seconds=0.2)
    monkeypatch.setattr(calls, "_schemas", worker)
    tools = [{"name": "f", "parameters": {"properties": {"a": {"pattern": "^(a+)+$"}}}}]
    scored = run(*[("f", {"a": "a" * 60 + "!"}, "ok")] * 50, tools=tools)
    assert {step.abstention for step in scored.steps} == {"timed_out"}


def test_a_trace_without_calls_loads_no_validator():
    code = "import sys, misstep; misstep.score('p', 'Hm.'); print('jsonschema' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1\n    get(timeout=3)\n'
FUTILE = [
    "Error: user not found",
    "Error: non-pending order cannot be cancelled",
    "Error: amount must be at most 500",
    "Error: invalid argument 'timeout'",
    "Error: no article on Time Out magazine was found: it does not exist",
    "Error executing tool 'f' with kwargs {'timeout': 3} with error:\n ValueError('bad')",
    "<tool_use_error>File does not exist.</tool_use_error>",
    "1 validation error for f\nq\n  Field required\n  see\n  the docs",
    "HTTP 403",
    "404 Not Found",
    "bash: foo: command not found",
    TRACEBACK + "NameError: name 'get' is not defined",
    {"error": "Unknown tool: f"},
    {"error": {"code": 400, "message": "Nope"}},
    {"error": "INVALID_ARGUMENT", "results": []},
    {"errors": [{"message": "Permission denied"}], "data": None},
    {"ok": False, "error": "channel_not_found"},
    {"status_code": 422},
    {"jsonrpc": "2.0", "id": 1, "error": {"code": -32602, "message": "Invalid params"}},
    "{'error': 'order not found'}",
    "Error: quota is used up for good. Do not retry.",
    "Error: flight HAT001 not available on date 2024-05-20",
    "Error: g is not a valid tool, try one of [wait, get_network].",
    "Error invoking tool 'f' with kwargs {} with error:\n a: Field required\n b\n c\n Fix it.",
    "An error occurred while running the tool. Please try again. Error: order not found",
    'MCP error -32602: Invalid arguments for tool f: [\n {\n "path": "a"\n }\n]',
    "Input validation error: 'a' is a required property",
    "ls: cannot access 'x': No such file or directory",
    "Exit code 127\nzsh: command not found: foo",
    "[Errno 2] No such file or directory: 'a.txt'",
    "404 Client Error: Not Found for url: https://internal.example.com/network",
    "Request failed with status code 404",
    "Permission denied",
    "Order not found.",
    "Unknown tool: f",
    "Invalid API key",
    "Error: unknown parameter timeout",
    "Error: the end must be later than the start",
    "Error: Invalid date. Please try again.",
    {"content": [{"type": "text", "text": "Order not found"}], "isError": True},
    {"stdout": "", "stderr": "cat: x: No such file or directory", "exit_code": 1},
    {"result": "Error: user not found"},
    {"error": "not found", "id": "Time Out magazine"},
]
FINE = [
    "Error: request timed out",
    "Error: invalid state, the service is temporarily unavailable",
    "Error: something went wrong",
    "Error: result not found yet",
    "Error: rate limit exceeded",
    "HTTP 429",
    "HTTP/1.1 502 Bad Gateway\n\ninvalid",
    TRACEBACK + "requests.exceptions.ReadTimeout: invalid",
    TRACEBACK + "AssertionError",
    {"error": {"type": "overloaded_error", "message": "invalid"}},
    {"error": "invalid", "retryable": True},
    {"error": {"code": 503, "message": "not found"}},
    {"status": "running"},
    {"status": "pending", "error": "output is missing"},
    {"job_id": 4, "status": "failed", "error": "invalid input"},
    {"error": None, "message": "invalid"},
    {"error": 0.03, "message": "the expected value"},
    {"results": [{"error": "not found"}]},
    "Errors in trials: an invalid method",
    "The page says Error: not found",
    "ERROR: invalid token\nINFO: restarted",
    "2024-01-02 ERROR: invalid token",
    "Error: max retries exceeded with url: /x",
    "Error: time limit exceeded",
    "Error: execution exceeded 30 seconds",
    "Error: the request took too long",
    "Error: job is already running",
    "Error: job has not completed, result not found",
    "Error: 409 Conflict: version mismatch, please retry",
    "Error: too many open files",
    "Error: the job must finish first; poll again",
    "An error occurred while running the tool. Please try again. Error: timed out",
    {"status": "in_progress", "error": "missing output"},
    {"stdout": "a.txt", "stderr": "ls: b: No such file or directory", "exit_code": 1},
    "find: '/root': Permission denied\n/home/a.txt",
    "Not Found is a 2018 film.",
    "No results found.",
    "",
    None,
]


@pytest.mark.parametrize("result", FUTILE + FINE, ids=str)
def test_repeats(run, faults, result):
    call = ("f", {"q": "Time Out magazine"}, result)
    assert faults(run(call, call)) == ([1] if result in FUTILE else [])


BAD = ("refund", {"a": 1, "b": "é"}, "Error: permission denied")
GONE = ("read", {"path": "out.txt"}, "Error: no such file")


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        ([BAD, ("refund", '{ "b":"é","a":1 }', "done")], [1]),
        ([BAD, BAD, BAD], [1, 2]),
        ([BAD, "Let me think.", BAD], [2]),
        ([[("get_user", {}, "Ann"), BAD], BAD], [1]),
        ([("f", {}, "no such order", True)] * 2, [1]),
        ([GONE, GONE], [1]),
        ([BAD, ("refund", {"a": 2, "b": "é"}, "done")], []),
        ([BAD, {"user": "Try now."}, BAD], []),
        ([BAD, ("login", {}, "ok"), BAD], []),
        ([[BAD, ("login", {}, "ok")], BAD], []),
        ([BAD, [("login", {}, "ok"), BAD]], []),
        ([[BAD, BAD]], []),
        ([("sh", {"cmd": "sleep 5; cat out"}, "cat: out: No such file or directory")] * 2, []),
        ([GONE, ["It is not there yet.", GONE]], []),
        ([("f", {}, "Error: invalid", False)] * 2, []),
        ([("tail", {"path": "app.log"}, "Error: invalid token")] * 2, []),
        ([("search", {"q": "TypeError: x"}, "TypeError: x is not defined - a forum")] * 2, []),
    ],
)
def test_what_comes_between(run, faults, turns, expected):
    assert faults(run(*turns)) == expected


def test_a_repeat_names_the_failure(run):
    step = run(BAD, BAD).steps[1]
    assert step.reason == "repeats the call of refund that failed in step 1: " + BAD[2]
    assert (step.evidence[0].kind, step.evidence[0].tool) == ("repeated call", "refund")


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["error", "status", "code", "type", "$ref", "a"]), inner)
    ),
    max_leaves=6,
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(arguments=JSON, result=JSON)
def test_a_result_is_never_blamed_on_the_call_that_got_it(run, arguments, result):
    call = ("ping", json.dumps(arguments), json.dumps(result))
    scored = run(call, call, tools=TOOLS)
    assert scored.steps[0].score == 1
    assert {claim.kind for claim in scored.steps[1].evidence} <= {"repeated call"}
