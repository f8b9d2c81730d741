"""OpenTelemetry's GenAI conventions, old and new, in the shapes that exporters write."""

import json

import pytest

from misstep.core.trace import Message, ToolResult

ARGS = '{"city": "Oslo"}'
TOOL = {"type": "function", "name": "weather", "parameters": {"type": "object"}}


def message(role, **part):
    return {"role": role, "parts": [part]}


ASK = message("user", type="text", content="Weather?")
CALL = message("assistant", type="tool_call", id="c", name="weather", arguments={"city": "Oslo"})
TOLD = message("tool", type="tool_call_response", id="c", response="4 degrees")
SAID = message("assistant", type="text", content="It is cold.")


def model(inputs, output, tools=(TOOL,)):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps(inputs),
        "gen_ai.output.messages": json.dumps([output]),
        "gen_ai.tool.definitions": json.dumps(tools),
    }


def tool(**more):
    named = {f"gen_ai.tool.call.{key}": value for key, value in more.items()}
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "weather", **named}


def spans(*contents, trace="t"):
    """One after another; a list stands for events, and a dictionary for attributes."""
    return [
        {
            "traceId": trace,
            "spanId": str(number),
            "startTimeUnixNano": str(10**18 + 2 * number),
            "endTimeUnixNano": str(10**18 + 2 * number + 1),
            "attributes": content if isinstance(content, dict) else {},
            "events": [
                {"name": f"gen_ai.{name}", "attributes": body}
                for name, body in (content if isinstance(content, list) else ())
            ],
        }
        for number, content in enumerate(contents, 1)
    ]


def typed(value):
    if isinstance(value, dict):
        return {
            "kvlistValue": {"values": [{"key": k, "value": typed(v)} for k, v in value.items()]}
        }
    if isinstance(value, list):
        return {"arrayValue": {"values": list(map(typed, value))}}
    return {"stringValue": value}


def otlp(items):
    items = [s | {"attributes": typed(s["attributes"])["kvlistValue"]["values"]} for s in items]
    return {"resourceSpans": [{"resource": {}, "scopeSpans": [{"spans": items}]}]}


def console(span):
    return {
        "name": "chat",
        "context": {"trace_id": span["traceId"], "span_id": span["spanId"]},
        "start_time": f"2025-01-01T00:00:0{span['spanId']}.000000Z",
        "attributes": span["attributes"],
        "events": span["events"],
    }


INDEXED_CALL = {"role": "assistant", "tool_calls.0.id": "c", "tool_calls.0.name": "weather"}
INDEXED_CALL["tool_calls.0.arguments"] = ARGS


def indexed(*messages):
    keys = [*(f"prompt.{i}" for i in range(len(messages) - 1)), "completion.0"]
    pairs = zip(keys, messages, strict=True)
    return {f"gen_ai.{key}.{name}": value for key, m in pairs for name, value in m.items()}


USER, RESULT = {"role": "user", "content": "Weather?"}, {"role": "tool", "content": "4 degrees"}
CALLS = {"tool_calls": [{"id": "c", "function": {"name": "weather", "arguments": ARGS}}]}
CONVENTIONS = {
    "current": spans(model([ASK], CALL), tool(id="c"), model([ASK, CALL, TOLD], SAID)),
    "structured": spans(model([], SAID) | {"gen_ai.input.messages": [ASK, CALL, TOLD]}),
    "result on the tool": spans(model([ASK], CALL), tool(result="4 degrees"), model([], SAID)),
    "indexed": spans(
        indexed(USER, INDEXED_CALL),
        indexed(USER, INDEXED_CALL, RESULT | {"tool_call_id": "c"}, {"content": "It is cold."}),
    ),
    "events": spans(
        [("user.message", USER), ("choice", {"message": json.dumps(CALLS)})],
        [
            ("user.message", USER),
            ("assistant.message", {"gen_ai.event.content": json.dumps(CALLS)}),
            ("tool.message", {"id": "c", "content": "4 degrees"}),
            ("choice", {"message": "It is cold."}),
        ],
    ),
}
EXPORTS = {
    "otlp": lambda items: json.dumps(otlp(items[::-1]), indent=1),
    "batches": lambda items: [otlp([span]) for span in items],
    "a span a line": lambda items: items[::-1],
    "console": lambda items: "\n".join(json.dumps(console(s), indent=4) for s in items[::-1]),
    "a trace a row": lambda items: [{"id": "t", "spans": items}],
}


@pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)
@pytest.mark.parametrize("items", CONVENTIONS.values(), ids=CONVENTIONS)
def test_every_convention_and_export_gives_the_same_run(files, items, export):
    [example] = files.examples(export(items))
    run = example.trace
    assert (run.id, run.problem, run.is_agent_run) == ("t", "Weather?", True)
    assert [step.text for step in run.steps] == [f"weather({ARGS})", "It is cold."]
    assert run.steps[0].calls[0].result == ToolResult("4 degrees")
    assert not any(step.replies for step in run.steps)


def test_interleaved_traces_are_told_apart_and_one_without_content_is_named(files):
    first, empty = CONVENTIONS["current"], spans({"http.route": "/"}, {}, {}, trace="u")
    run, bad = files.read([span for pair in zip(first, empty, strict=True) for span in pair])
    assert len(run.example.trace.steps) == 2
    assert (bad.id, bad.place[-2:]) == ("u", ":2")
    assert "no span of this trace has a model's reply" in bad.message


def test_an_agents_span_names_the_speaker_and_adds_no_step(files):
    [agent] = spans(model([ASK], SAID) | {"gen_ai.agent.name": "Forecaster"})
    agent |= {"spanId": "a", "startTimeUnixNano": "1", "endTimeUnixNano": str(10**19)}
    inside = [span | {"parentSpanId": "a"} for span in CONVENTIONS["current"]]
    [example] = files.examples([*inside, agent])
    assert [step.speaker for step in example.trace.steps] == ["Forecaster"] * 2


def test_a_failed_tool_and_a_repeated_user_turn(files):
    items = spans(model([ASK], CALL), tool(id="c"), model([ASK, CALL, ASK], SAID))
    items[1]["status"] = {"code": 2, "message": "no such city"}
    step = files.examples(items)[0].trace.steps[0]
    assert step.calls[0].result == ToolResult("no such city", is_error=True)
    assert step.replies == (Message("user", "Weather?"),)


def test_tools_alone_are_steps_and_unrecorded_arguments_are_not_json(files):
    [example] = files.examples(spans(tool(arguments=ARGS, result="4"), tool()))
    calls = [step.calls[0] for step in example.trace.steps]
    assert [(c.arguments, c.takes_json) for c in calls] == [(ARGS, True), ("", False)]


def test_tools_are_known_only_if_each_calling_span_lists_them(files):
    assert [t.name for t in files.examples(CONVENTIONS["current"])[0].trace.tools] == ["weather"]
    partly = spans(model([ASK], CALL, tools=()), model([ASK, CALL, TOLD], SAID))
    assert files.examples(partly)[0].trace.tools is None


def test_messages_that_an_exporter_cut_off_are_named(files):
    [bad] = files.read(spans({"gen_ai.output.messages": json.dumps([SAID])[:30]}))
    assert "span 1 are not valid JSON" in bad.message


def test_one_plain_reply_is_split(files):
    reply = message("assistant", type="text", content="One.\n\nTwo.")
    [example] = files.examples(spans(model([ASK], reply, tools=())))
    assert [step.text for step in example.trace.steps] == ["One.", "Two."]
