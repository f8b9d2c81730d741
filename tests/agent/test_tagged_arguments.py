"""Calls whose arguments stand one to a tag get the verdicts of the same calls in JSON."""

import json
from importlib.resources import files

import pytest
from hypothesis import given, settings, strategies as st

import misstep
from misstep.data.reader import read_record
from misstep.data.records import ReadOptions, Record
from misstep.scorers.checks.tools.calls import check_calls

PROPERTIES = {
    "order": {"type": "string", "description": "Its number, if < 10 digits."},
    "amount": {"type": "number", "minimum": 1},
    "rush": {"type": "boolean"},
    "items": {"type": "array", "items": {"type": "string"}},
    "mode": {"type": "string", "enum": ["1", "card"]},
    "note": {"anyOf": [{"type": "string"}, {"type": "null"}]},
}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": ["order", "amount"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "Do it.", "parameters": schema}}
    for name, schema in (("refund", SCHEMA), ("now", {"type": "object", "properties": {}}))
]
VALID = {"order": "123", "amount": 50, "rush": True, "items": ["a"], "mode": "1", "note": None}


def spelled(value):
    return value if isinstance(value, str) else json.dumps(value)


def as_json(name, arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def as_qwen(name, arguments):
    tags = "".join(f"<parameter={k}>\n{spelled(v)}\n</parameter>\n" for k, v in arguments.items())
    return f"<tool_call>\n<function={name}>\n{tags}</function>\n</tool_call>"


def as_glm(name, arguments):
    tags = (
        f"<arg_key>{k}</arg_key><arg_value>{spelled(v)}</arg_value>" for k, v in arguments.items()
    )
    return f"<tool_call>{name}{''.join(tags)}</tool_call>"


def read(**row):
    [item] = read_record(Record("row", row), 0, ReadOptions())
    return item.example.trace


def arguments_of(trace):
    return [json.loads(call.arguments) for step in trace.steps for call in step.calls]


@pytest.mark.parametrize("form", [as_qwen, as_glm])
@pytest.mark.parametrize(
    ("name", "arguments", "status"),
    [
        ("refund", VALID, "ok"),
        ("now", {}, "ok"),
        ("refund", {}, "fault"),
        ("refund", {"order": "123"}, "fault"),
        ("refund", VALID | {"amount": "fifty"}, "fault"),
        ("refund", VALID | {"amount": 900}, "fault"),
        ("pay", {}, "fault"),
    ],
)
def test_schemas_and_rules_judge_each_form_alike(tmp_path, form, name, arguments, status):
    rules = tmp_path / "rules.toml"
    rules.write_text(
        'format_version = 1\n[[rules]]\nname = "limit"\nkind = "argument"\n'
        'tool = "refund"\nargument = "amount"\nmax = 500\n'
    )
    own, plain = (
        misstep.score("Refund it.", write(name, arguments), tools=TOOLS, rules=rules).steps[0]
        for write in (form, as_json)
    )
    assert (own.status, own.reason) == (status, plain.reason)


TEXTS = st.text('01.5 \n<>"\\[]{}eNontrue', max_size=8)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.sampled_from([as_qwen, as_glm]),
    st.fixed_dictionaries(
        {},
        optional={
            "order": TEXTS,
            "amount": st.integers() | st.floats(allow_nan=False, allow_infinity=False),
            "rush": st.booleans(),
            "items": st.lists(TEXTS, max_size=3),
        },
    ),
)
def test_arguments_come_back_as_they_were(form, arguments):
    assert arguments_of(read(response=form("refund", arguments), tools=TOOLS)) == [arguments]


def test_without_a_schema_a_value_is_what_it_looks_like():
    written = {"a": "50", "b": "007", "c": "True", "d": "['x']", "e": "none", "f": "1 2"}
    meant = written | {"a": 50, "c": True, "d": ["x"]}
    assert arguments_of(read(response=as_qwen("refund", written))) == [meant]


def test_a_type_is_found_through_a_reference():
    schema = {"properties": {"id": {"$ref": "#/$defs/id"}}, "$defs": {"id": {"type": "string"}}}
    trace = read(response=as_glm("get", {"id": "7"}), tools=[{"name": "get", "parameters": schema}])
    assert arguments_of(trace) == [{"id": "7"}]


@pytest.mark.parametrize(
    "call",
    [
        as_qwen("refund", VALID).replace("</parameter>", "", 1),
        as_qwen("refund", VALID).replace("</function>", "and more</function>"),
        as_glm("refund", VALID).replace("<arg_value>", "", 1),
        "<tool_call><function=refund>order 123</function></tool_call>",
    ],
)
def test_a_call_that_was_not_read_abstains(call):
    [verdict] = check_calls(read(response=call, tools=TOOLS))
    assert verdict.score is None


def test_plain_text_is_not_said_to_have_passed_the_schema():
    trace = read(response="Thought: Go.\nAction: refund[123]\nObservation: Done.", tools=TOOLS)
    assert check_calls(trace)[0].reason.endswith("no schema applies to arguments in plain text")


def test_a_second_function_in_one_tag_is_a_call():
    text = as_qwen("now", {}).replace("</function>", "</function>\n<function=pay>\n</function>")
    [verdict] = check_calls(read(response=text, tools=TOOLS))
    assert verdict.reason.startswith("pay was not offered")


def test_the_evidence_is_the_argument():
    trace = read(response=as_qwen("refund", VALID | {"amount": 0}), tools=TOOLS)
    [evidence] = check_calls(trace)[0].evidence
    assert trace.steps[0].text[slice(*evidence.span)] == "<parameter=amount>\n0\n</parameter>"


@pytest.mark.parametrize(
    "name", ["qwen3_5_think", "qwen3_coder", "qwen3_coder_v2", "nemotron_3_nano", "glm4moe", "glm5"]
)
@pytest.mark.parametrize(("arguments", "score"), [(VALID, 1), (VALID | {"mode": "cash"}, 0)])
def test_what_real_chat_templates_write(name, arguments, score):
    """As in a dump of verl's, the tools are known only from the prompt."""
    from transformers.utils.chat_template_utils import render_jinja_template

    template = (files("trl") / "chat_templates" / f"{name}.jinja").read_text(encoding="utf-8")
    call = {"type": "function", "function": {"name": "refund", "arguments": arguments}}
    turns = [
        {"role": "user", "content": "Refund it."},
        {"role": "assistant", "content": "At once.", "tool_calls": [call]},
        {"role": "tool", "content": "Done."},
        {"role": "assistant", "content": "It is refunded."},
    ]
    [text], _ = render_jinja_template([turns], tools=TOOLS, chat_template=template)
    start = text.index("At once.")
    trace = read(input=text[:start], output=text[start:], gts=None)
    assert (trace.problem, arguments_of(trace)) == ("Refund it.", [arguments])
    assert trace.steps[0].text.endswith("</tool_call>")
    assert "assistant" not in trace.steps[1].text
    assert check_calls(trace)[0].score == score
