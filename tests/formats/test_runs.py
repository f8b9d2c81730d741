"""Every spelling of a run gives the same steps, calls and results."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings, strategies as st

from misstep.core.trace import Message, Tool, ToolResult
from misstep.data.layouts.labels import Neutral
from misstep.data.reader import read_examples
from misstep.data.records import BadRow

ASK, ARGS, FOUND, SAID = "Weather in Oslo?", '{"city": "Oslo"}', "4 degrees", "It is 4 degrees."
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
FUNCTION = {"name": "weather", "description": "Now.", "parameters": SCHEMA}
TOOLS = [{"type": "function", "function": FUNCTION}]
TAG = f'<tool_call>\n{{"name": "weather", "arguments": {ARGS}}}\n</tool_call>'
REACT = f"Thought: Look.\nAction: weather\nAction Input: {ARGS}"


def say(role, content, **more):
    return {"role": role, "content": content, **more}


def call(id="c", name="weather", arguments=ARGS):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def calling(*calls, content=None):
    return say("assistant", content, tool_calls=list(calls))


def result(id="c", content=FOUND):
    return say("tool", content, tool_call_id=id)


def chat(*messages, **columns):
    return {"messages": [say("user", ASK), *messages, say("assistant", SAID)], **columns}


USE = {"type": "tool_use", "id": "c", "name": "weather", "input": {"city": "Oslo"}}
BLOCK = {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": FOUND}]}
ITEMS = [
    {"type": "reasoning", "id": "r", "summary": [{"type": "summary_text", "text": "Look."}]},
    {"type": "function_call", "id": "f", "call_id": "c", "name": "weather", "arguments": ARGS},
    {"type": "function_call_output", "call_id": "c", "output": FOUND},
]
REPLY = {"type": "message", **say("assistant", [{"type": "output_text", "text": SAID}])}
PROMPT = f"Tools are within <tools></tools> tags:\n<tools>\n{json.dumps(TOOLS[0])}\n</tools>"
CITY, BOXED = USE["input"], {"json": SCHEMA}
CAPITALS = {"type": "OBJECT", "properties": {"city": {"type": "STRING"}}}
LANGCHAIN = [
    {"type": "human", "content": ASK},
    {"type": "ai", "content": [USE], "tool_calls": [{"name": "weather", "args": CITY, "id": "c"}]},
    {"type": "tool", "content": FOUND, "tool_call_id": "c", "name": "weather", "status": "success"},
    {"type": "ai", "content": SAID, "tool_calls": [], "invalid_tool_calls": []},
]
SPELLINGS = {
    "openai": chat(calling(call()), result(), tools=TOOLS),
    "tools as text": chat(calling(call()), result(), tools=json.dumps(TOOLS)),
    "legacy": chat(
        say("assistant", None, function_call=call()["function"]),
        say("function", FOUND, name="weather"),
        functions=[FUNCTION],
    ),
    "anthropic": chat(
        say("assistant", [{"type": "thinking", "thinking": "Look."}, USE]),
        say("user", [BLOCK]),
        tools=[{"name": "weather", "description": "Now.", "input_schema": SCHEMA}],
    ),
    "responses": {
        "input": [say("user", ASK), *ITEMS, {"type": "item_reference", "id": "m"}],
        "output": [REPLY],
        "tools": [{"type": "function", **FUNCTION}],
    },
    "responses to a text": {"input": ASK, "output": [*ITEMS, REPLY], "tools": [FUNCTION]},
    "sharegpt": {
        "conversations": [
            {"from": "human", "value": ASK},
            {"from": "function_call", "value": f'{{"name": "weather", "arguments": {ARGS}}}'},
            {"from": "observation", "value": FOUND},
            {"from": "gpt", "value": SAID},
        ],
        "tools": json.dumps([FUNCTION]),
    },
    "gemini": chat(
        {"role": "model", "parts": [{"functionCall": {"name": "weather", "args": USE["input"]}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "weather", "response": FOUND}}]},
        tools=[{"functionDeclarations": [FUNCTION]}],
    ),
    "gemini's request": {
        "contents": [
            {"role": "user", "parts": [{"text": ASK}]},
            say("model", [{"functionCall": {"name": "weather", "args": USE["input"]}}]),
            say("user", [{"functionResponse": {"name": "weather", "response": FOUND}}]),
            {"role": "model", "parts": [{"text": SAID}]},
        ],
        "tools": [{"functionDeclarations": [FUNCTION | {"parameters": CAPITALS}]}],
    },
    "bedrock": chat(
        say("assistant", [{"toolUse": {"toolUseId": "c", "name": "weather", "input": CITY}}]),
        say("user", [{"toolResult": {"toolUseId": "c", "content": [{"text": FOUND}]}}]),
        tools=[{"toolSpec": {"name": "weather", "description": "Now.", "inputSchema": BOXED}}],
    ),
    "langchain": {"messages": LANGCHAIN, "tools": TOOLS},
    "langchain, wrapped": {
        "messages": [{"type": message["type"], "data": message} for message in LANGCHAIN],
        "tools": TOOLS,
    },
    "autogen": {
        "messages": [
            {"type": "TextMessage", "source": "user", "content": ASK},
            {"type": "ThoughtEvent", "source": "bot1", "content": "Look."},
            {"type": "ToolCallRequestEvent", "source": "bot1", "content": [call()["function"]]},
            {
                "type": "ToolCallExecutionEvent",
                "source": "bot1",
                "content": [{"call_id": "c", "name": "weather", "content": FOUND}],
            },
            {"type": "ToolCallSummaryMessage", "source": "bot1", "content": FOUND},
            {"type": "TextMessage", "source": "bot1", "content": SAID},
        ],
        "tools": TOOLS,
    },
    "tags in a chat": chat(
        say("assistant", TAG),
        say("user", f"<tool_response>\n{FOUND}\n</tool_response>"),
        system=PROMPT,
    ),
    "tags in a text": {
        "prompt": [say("system", PROMPT), say("user", ASK)],
        "response": f"{TAG}\n<tool_response>{FOUND}</tool_response>\n{SAID}",
    },
    "react in a chat": chat(
        say("assistant", REACT), say("user", f"Observation: {FOUND}"), tools=TOOLS
    ),
    "react in a text": {
        "question": ASK,
        "response": f"{REACT}\nObservation: {FOUND}\nFinal Answer: {SAID}",
        "tools": TOOLS,
    },
    "react in a list": {
        "question": ASK,
        "steps": [f"{REACT}\nObservation: {FOUND}", SAID],
        "tools": TOOLS,
    },
}


@pytest.fixture(scope="module")
def trace(files):
    return lambda row: files.examples([row])[0].trace


@pytest.mark.parametrize("row", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_same_run(trace, row):
    run = trace(row)
    first, last = run.steps
    [made] = first.calls
    assert (run.problem, run.is_agent_run) == (ASK, True)
    assert run.tools == (Tool("weather", "Now.", json.dumps(SCHEMA)),)
    assert (made.name, made.arguments, made.result) == ("weather", ARGS, ToolResult(FOUND))
    assert made.takes_json
    assert first.text[slice(*made.span)] in (f"weather({ARGS})", TAG, REACT.partition("\n")[2])
    assert FOUND not in first.text
    assert last.text.endswith(SAID)
    assert first.replies == last.replies == last.calls == ()


def test_a_turn_is_its_thinking_its_prose_and_its_calls(trace):
    turn = calling(call("a", arguments='{"city":'), call("b"), content="One.\n\nTwo.")
    step = trace(chat(turn | {"reasoning_content": "Hm."})).steps[0]
    assert (
        step.text == f'<think>Hm.</think>\n\nOne.\n\nTwo.\n\nweather({{"city":)\n\nweather({ARGS})'
    )
    assert step.prose.split() == ["<think>Hm.</think>", "One.", "Two."]


def test_the_problem_is_the_first_request_and_later_ones_are_replies(trace):
    row = chat(say("assistant", "Which Oslo?"), say("user", "Norway's."), tools=TOOLS)
    run = trace(row | {"system": [{"type": "text", "text": "Be brief."}]})
    assert (run.problem, run.context) == (ASK, (Message("system", "Be brief."),))
    assert run.steps[0].replies == (Message("user", "Norway's."),)


@pytest.mark.parametrize(
    ("messages", "results", "orphans"),
    [
        ([calling(call("a"), call("b")), result("b", "B"), result("a", "A")], ["A", "B"], []),
        ([calling(call("a"), call("b")), result("b", "B")], [None, "B"], []),
        ([calling(call("a")), result("z", "Z")], [None], ["Z"]),
        ([calling(call("a")), result("a", "A"), result("a", "again")], ["A"], ["again"]),
        ([calling(call("a")), calling(call("a")), result("a", "A")], [None, "A"], []),
        ([calling(call("a")), say("assistant", "Wait."), result("a", "A")], ["A"], []),
        ([calling(call(""), call("")), say("tool", "A"), say("tool", "B")], ["A", "B"], []),
        ([calling(call(""), call("", "time")), say("tool", "T", name="time")], [None, "T"], []),
        ([calling(call()), result(content=None)], [""], []),
        ([calling(call()), result(content={"text": "a", "n": 1})], ['{"text": "a", "n": 1}'], []),
        ([calling(call()), result(content=[{"type": "image", "source": {}}])], ["[image]"], []),
    ],
)
def test_results_find_their_calls(trace, messages, results, orphans):
    steps = trace(chat(*messages)).steps
    assert [c.result and c.result.text for step in steps for c in step.calls] == results
    assert [reply.text for step in steps for reply in step.replies] == orphans


def test_an_error_flag_and_an_image_from_the_user_are_kept(trace):
    answer = say("user", [BLOCK | {"is_error": True}, {"type": "image", "source": {"data": "AA"}}])
    step = trace(chat(say("assistant", [USE]), answer)).steps[0]
    assert step.calls[0].result == ToolResult(FOUND, is_error=True)
    assert step.replies == (Message("user", "[image]"),)


def test_a_tool_that_the_provider_runs_is_on_offer(trace):
    failure = {"type": "bash_code_execution_tool_result_error", "error_code": "unavailable"}
    blocks = [
        USE | {"type": "server_tool_use", "name": "bash_code_execution"},
        {"type": "bash_code_execution_tool_result", "tool_use_id": "c", "content": failure},
    ]
    tools = [{"type": "code_execution_20250825", "name": "code_execution"}]
    run = trace(chat(say("assistant", blocks), tools=tools))
    assert [tool.name for tool in run.tools] == ["code_execution", "bash_code_execution"]
    assert run.steps[0].calls[0].result.is_error


@pytest.mark.parametrize(
    "columns",
    [
        {},
        {"tools": []},
        {"tools": '[{"name": "weather"'},
        {"tools": [FUNCTION, 7]},
        {"tools": [FUNCTION, {"type": "tool_search_tool_regex", "name": "find"}]},
        {"system": f"<tools>{json.dumps(FUNCTION)} and others</tools>"},
    ],
)
def test_a_list_of_tools_that_may_be_incomplete_is_no_list(trace, columns):
    assert trace(chat(calling(call()), **columns)).tools is None


def test_an_invalid_schema_is_kept_as_written(trace):
    assert trace(chat(tools=[{"name": "a", "parameters": "{oops"}])).tools == (
        Tool("a", "", "{oops"),
    )


def test_parquet_adds_no_nulls_to_schemas_or_arguments(files, trace):
    other = {"name": "time", "parameters": {"properties": {"zone": {"const": "CET"}}}}
    rows = [
        chat(calling(call(arguments=arguments)), result(), tools=[FUNCTION, other])
        for arguments in ({"city": "Oslo"}, {"zone": "CET"})
    ]
    rows[0]["step_labels"], rows[1]["step_labels"] = {"1": 1}, {"3": -1}
    table = pa.Table.from_pylist(rows)
    pq.write_table(table, path := files.folder / "runs.parquet")
    clean = files.examples(rows)
    for examples in (
        [item.example for item in read_examples(path)],
        files.examples(table.to_pylist()),
    ):
        assert [(e.trace, e.labels) for e in examples] == [(e.trace, e.labels) for e in clean]
    written = trace(chat(calling(call(arguments={"city": None}))))
    assert written.steps[0].calls[0].arguments == '{"city": null}'


@pytest.mark.parametrize(
    ("text", "calls"),
    [
        (
            "Thought 1: x\nAction 1: Search[Elm [1]]\nObservation 1: y",
            [("Search", "Elm [1]", False)],
        ),
        ("Action: Search\nAction Input: Elm Bridge", [("Search", "Elm Bridge", False)]),
        ('**Action:** a_b\n**Action Input:** ```json\n{"x": 1}\n```', [("a_b", '{"x": 1}', True)]),
        ("Action: f\nAction Input: {x: 1}", [("f", "{x: 1}", True)]),
        ("Action: f\nAction Input: {1, 2}", [("f", "{1, 2}", False)]),
        (f"{TAG}<tool_call>{{f: 1}}</tool_call>", [("weather", ARGS, True), ("", "{f: 1}", True)]),
        (f"{TAG}<tool_call>{{...}}</tool_call>", [("weather", ARGS, True)]),
        (f'{TAG}<tool_call>{{"tool": "f"}}</tool_call>', [("weather", ARGS, True)]),
        ('Thought: x\nAction: search("Elm")', [("search", '"Elm"', False)]),
        (
            'Action:\n```json\n{"action": "go", "action_input": {"x":1}}\n```',
            [("go", '{"x":1}', True)],
        ),
        ("Thought: x\nAction: Look[a]\nObservation: b\nAction: Finish[b]", [("Look", "a", False)]),
        ('<tool_call>{"arguments": {"name":"x"}, "name": "f"}', [("f", '{"name":"x"}', True)]),
        ('<tool_call>{"name": "f", "arguments": {"x": }}</tool_call>', [("f", '{"x": }', True)]),
        (
            '<tool_call>{"name": "f", "arguments": "{\\"x\\": 1}"}</tool_call>',
            [("f", '{"x": 1}', True)],
        ),
        ('<tool_call>f\n{"x": 1}</tool_call>', [("f", '{"x": 1}', True)]),
        (
            "<tool_call><function=f><parameter=x>1</parameter></function></tool_call>",
            [("f", '{"x": 1}', True)],
        ),
        (f"<think>{TAG}</think>{TAG}", [("weather", ARGS, True)]),
    ],
)
def test_calls_in_text(trace, text, calls):
    steps = trace({"response": text}).steps
    assert [(c.name, c.arguments, c.takes_json) for s in steps for c in s.calls] == calls
    assert all(text[step.start : step.end] == step.text for step in steps)


@pytest.mark.parametrize(
    "text",
    [
        "Thought: isolate x.\n\nAction: subtract 3 from both sides.\n\nObservation: x = 2.",
        "Thought: take the root.\n\nAction: sqrt(16)\n\nObservation: it is 4.",
        "Thought: use linearity.\n\nAction: Var[X] = 2 Var[Y]\n\nSo it doubles.",
        "Action: Z[x]\n\nObservation: the ring acts on itself.",
        "The model writes `<tool_call>` first.\n\nThen it waits.",
    ],
)
def test_a_solution_that_sounds_like_a_run_is_split_as_before(trace, text):
    for row in (
        {"response": text},
        {"messages": [say("user", "Hi", name="ann"), say("assistant", text)]},
    ):
        solution = trace(row)
        assert not solution.is_agent_run
        assert [step.text for step in solution.steps] == text.split("\n\n")


def test_a_result_that_the_policy_made_up_stays_in_its_step(trace):
    invented = f"{TAG}<tool_response>30 degrees</tool_response>"
    step = trace(chat(say("assistant", invented), say("tool", FOUND))).steps[0]
    assert (step.text, step.calls[0].result.text) == (invented, FOUND)


@pytest.mark.parametrize("column", ["messages", "history"])
def test_each_named_speaker_is_a_step_whatever_the_role(files, column):
    roles = {"Planner": "user", "Coder": "assistant", "Shell": "tool", "Critic": "system"}
    history = [say(role, f"{name}.\n\nDone.", name=name) for name, role in roles.items()]
    [example] = files.examples([{"question": ASK, column: history, "mistake_step": "1"}])
    assert [step.speaker for step in example.trace.steps] == list(roles)
    assert (example.trace.problem, example.labels) == (ASK, (1, 0, None, None))


def test_a_role_may_be_the_name_and_a_mistake_counts_messages(files):
    history = [say("human", ASK), say("Lead (thought)", "Plan."), say("Surfer", "Found.")]
    row = {"history": history, "mistake_step": "2"}
    [example] = files.examples(json.dumps(row, indent=1), "1.json")
    assert [step.speaker for step in example.trace.steps] == ["Lead", "Surfer"]
    assert (example.trace.problem, example.labels) == (ASK, (1, 0))


def test_names_need_no_roles_and_labels_by_message_make_a_run(trace):
    named = [{"name": "A", "content": "One."}, {"name": "B", "content": "Two."}]
    assert trace({"history": named}).is_agent_run
    assert not trace({"steps": named}).is_agent_run
    assert trace(chat(step_labels={"1": 1})).is_agent_run


def test_one_named_speaker_is_a_run_if_nobody_else_replies(trace):
    turns = [say("user", text, name="Planner") for text in ("One.", "Two.")]
    assert len(trace({"history": [say("user", ASK), *turns]}).steps) == 2
    assert not trace(chat(*turns)).is_agent_run


def test_a_patch_is_the_argument_of_its_call(trace):
    patch = {"type": "apply_patch_call", "call_id": "c", "operation": {"path": "a"}}
    assert trace({"input": ASK, "output": [patch]}).steps[0].text == 'apply_patch({"path": "a"})'


def test_an_earlier_chat_under_history_is_not_the_solution(trace):
    row = {"history": [say("user", "Hi"), say("assistant", "Hello")], "response": "2 + 2 = 4"}
    assert [step.text for step in trace(row).steps] == ["2 + 2 = 4"]


@pytest.mark.parametrize("labels", [{"1": -1, "3": 0}, [None, -1, None, 0], [-1, 0]])
def test_labels_go_by_message_or_by_step(files, labels):
    [example] = files.examples([SPELLINGS["openai"] | {"step_labels": labels}])
    assert example.labels == (0, 1)
    assert isinstance(example.labels[1], Neutral)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (
            chat(calling(call()), result(), labels={"2": 1}),
            "message 2, but the steps are the messages 1, 3",
        ),
        ({"steps": ["a", "b"], "labels": {"1": 1}}, "not an agent's run"),
        (chat(calling(7)), "a tool call in message 2 in 'messages' must be an object"),
        ({"messages": [say("user", ASK), result()]}, "no assistant message"),
    ],
)
def test_a_bad_run_is_named(files, row, message):
    [bad] = files.read([row])
    assert isinstance(bad, BadRow)
    assert message in bad.message


def test_each_run_of_a_pool_has_all_the_tools(files):
    messages, tools = SPELLINGS["openai"]["messages"], [FUNCTION, {"name": "time"}]
    examples = files.examples([{"rollouts": [messages, {"messages": messages}], "tools": tools}])
    assert [len(example.trace.tools) for example in examples] == [2, 2]


PIECES = ["<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>", "</think>", TAG]
PIECES += [REACT, "\nObservation: ", "\nAction: Search[", "]", "\n", " ", '{"name": "f"', "}", "é"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
KEYS = ["type", "name", "content", "text", "function", "arguments", "id", "input", "summary"]
WORDS = st.sampled_from(
    ["tool_use", "tool_result", "reasoning", "text", "function_call", "mcp_call"]
)
JUNK = st.recursive(
    st.none() | st.integers(0, 1) | WORDS | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=5,
)
ROLES = st.sampled_from(["user", "assistant", "tool", "function_call", "Lead"])
MESSAGES = st.fixed_dictionaries({"role": ROLES, "content": JUNK}, optional={"tool_calls": JUNK})


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(MESSAGES, max_size=3), JUNK, TEXTS)
def test_any_log_is_read_or_named_and_spans_lie_on_their_calls(files, messages, tools, text):
    for item in files.read([chat(*messages, tools=tools), {"response": text}]):
        for step in () if isinstance(item, BadRow) else item.example.trace.steps:
            for made in step.calls:
                assert 0 <= made.span[0] < made.span[1] <= len(step.text)
                assert made.name in step.text[slice(*made.span)]


@pytest.mark.parametrize(
    "text",
    [
        r'<tool_call>{"name": "f\ud800", "arguments": "a\ud800"}</tool_call>',
        'Thought: Look.\nAction: {"action": "f\\ud800", "action_input": "a\\ud800"}',
    ],
)
def test_half_a_surrogate_pair_is_replaced_in_a_call_that_is_written_as_json(trace, text):
    [made] = trace({"question": ASK, "response": text}).steps[0].calls
    assert (made.name, made.arguments) == ("f\ufffd", "a\ufffd")
