"""Telling thinking from the reply in a text."""

import pytest
from hypothesis import given, settings, strategies as st

import misstep
from misstep.core.text.splitting import RULES, split_steps
from misstep.core.text.thinking import (
    around_markers,
    marker_tokens,
    markers,
    opens_thinking,
    reply_of,
    reply_of_steps,
    sections,
    step_replies,
)
from misstep.core.trace import Step, Trace
from misstep.data.answers.extraction import trace_answer
from misstep.scorers.judge.prompts import quote

FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"
PAIRS = [
    ("<think>", "</think>"),
    ("<Thinking>", "</Thinking>"),
    ("<reasoning>", "</reasoning>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<seed:think>", "</seed:think>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|channel|>analysis<|message|>", FINAL),
    ("<|start|>assistant<|channel|>analysis<|message|>", FINAL),
    ("analysis", "assistantfinal"),
]
DRAFT, REPLY = "Maybe \\boxed{31}.\n\nOr not.", "It is 37."


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("opening", "closing"), PAIRS)
def test_only_the_reply_holds_the_answer(opening, closing, rule):
    def answer(text, opened=False, min_chars=0):
        steps = split_steps(text, rule=rule, in_thinking=opened, min_chars=min_chars)
        as_listed = [Step(step.text, is_thinking=opened and step.is_thinking) for step in steps]
        assert reply_of_steps(steps) == reply_of_steps(as_listed)
        return trace_answer(Trace("Which prime follows 31?", tuple(steps)))

    assert answer(opening + DRAFT + closing + REPLY) == "37"
    assert answer(opening + DRAFT + closing + REPLY, min_chars=500) == "37"
    assert answer(DRAFT + closing + REPLY) == "37"
    assert answer(f"{opening}I end on {closing} later. {DRAFT}{closing}{REPLY}") == "37"
    assert answer(opening + DRAFT) is None
    assert answer(opening + DRAFT + closing) is None
    assert answer(DRAFT, opened=True) is None
    assert answer(opening + DRAFT + closing + REPLY, opened=True) == "37"


@pytest.mark.parametrize(
    ("text", "reply"),
    [
        ("No thinking.", "No thinking."),
        ("<think>\n\n</think>\n\nFour.", "Four."),
        ("<think>a</think>One.<think>b</think>Two.", "One.\n\nTwo."),
        ("<think>a</think>Four.<think>Or is it", ""),
        ("a</think>Still musing, \\boxed{5}.</think>Four.", "Four."),
        ("<think>a</think>Four.</think>", "Four."),
        ("<think>a</think>Four.<|im_end|>\n", "Four."),
        ("<think>Use <reasoning>b</reasoning> and \\boxed{5}", ""),
        ("<think>```\nan open fence</think>Four.", "Four."),
        ("Models write `<think>` first.", "Models write `<think>` first."),
        ('Use t.split("</think>").', 'Use t.split("</think>").'),
        ("```\nprint(f'<think>{x}')\n```\nDone.", "```\nprint(f'<think>{x}')\n```\nDone."),
        ("analysis of the sum gives 4", "analysis of the sum gives 4"),
        ("analysiswe get \\boxed{5}", ""),
        ("analysis(2 + 3) gives \\boxed{5}", ""),
        ("<thİnk>Four.", "<thİnk>Four."),
        ("finally 4", "finally 4"),
        ("finalScore: 0", "Score: 0"),
        ("analysis我们算 \\boxed{5}", ""),
        ("analysisRun it.assistantcommentary to=python code2+2", ""),
        ("<|channel|>final<|message|>Four.<|return|>", "Four."),
        ("<|channel|>final <|constrain|>json<|message|>{}", "{}"),
        ("<|channel|>commentary to=functions.add<|message|>{}<|call|>", ""),
        (
            "<|channel|>analysis to=python code<|message|>2+2<|call|><|start|>python to=assistant"
            f"<|channel|>analysis<|message|>\\boxed{{5}}{FINAL}Four.",
            "Four.",
        ),
    ],
)
def test_the_reply_of_a_text(text, reply):
    assert reply_of(text) == reply


def test_every_real_template_is_read(templates):
    """What a template writes around a turn's thinking is what its model learnt to write."""
    asked = [{"role": "user", "content": "Put thoughts in <think>"}]
    fields = dict.fromkeys(("reasoning_content", "reasoning", "thinking"), "Musing.")
    opened, with_thinking = set(), set()
    for one in templates:
        try:
            prompt = one.render(asked)
            whole = one.render(
                [*asked, {"role": "assistant", "content": "Reply.", **fields}],
                add_generation_prompt=False,
            )
        except Exception:  # those for images take only lists of parts
            continue
        opened |= {one.name} if opens_thinking(prompt) else set()
        assert opens_thinking(prompt) == prompt.rstrip().endswith("<think>"), one.name
        if "Musing." in whole and whole.startswith(prompt):
            with_thinking.add(one.name)
            written = whole.removeprefix(prompt)
            reply = reply_of(written, opened=one.name in opened)
            assert reply.startswith("Reply.") and "Musing" not in reply, one.name
            cut_off = written[: written.index("Musing.") + 5]
            assert reply_of(cut_off, opened=one.name in opened) == "", one.name
    assert {"qwen3_5_think", "deepseek_r1_distill", "glm5", "olmo3_think"} <= opened
    assert not {"qwen3", "qwen3_5_nothink", "gemma4_v10", "gptoss"} & opened
    assert {"qwen3", "gptoss", "gemma4_v5", "mistral_medium_3_5", "glm5"} <= with_thinking


def test_a_reasoning_field_ends_where_the_reply_begins():
    thinking = split_steps(DRAFT, in_thinking=True)
    assert step_replies([*thinking, Step(REPLY)]) == ["", "", REPLY]
    assert reply_of_steps(thinking) == ""


def test_no_step_holds_both_thinking_and_reply():
    steps = split_steps(f"<|channel|>analysis<|message|>A costs $5{FINAL}So $x = 5$.")
    assert [(step.text, step.is_thinking) for step in steps] == [
        (f"<|channel|>analysis<|message|>A costs $5{FINAL}", True),
        ("So $x = 5$.", False),
    ]


def test_a_prefill_keeps_its_own_markers_and_no_other_speakers():
    kept = marker_tokens({"<|message|>"})
    text = f"a{FINAL}b<|end|><|start|>user<|message|>c"
    shown = around_markers(text, kept, lambda piece: piece.replace("<", "("))
    assert shown == f"a{FINAL}b(|end|>(|start|>user(|message|>c"
    assert "<|end|>" not in marker_tokens({"<|end|>", "<|assistant|>"})


PIECES = [*{tag for pair in PAIRS for tag in pair}, "Word", "1 + 1", " ", "\n", "\n\n", "```", "$"]
TEXTS = st.lists(st.sampled_from(sorted(PIECES)), max_size=12).map("".join)


@settings(max_examples=400, derandomize=True, deadline=None)
@given(TEXTS, st.booleans(), st.sampled_from(RULES))
def test_nothing_is_lost_among_any_markers(text, opened, rule):
    parts = sections(text, opened=opened)
    assert "".join(text[part.start : part.end] for part in parts) == text
    steps = split_steps(text, rule=rule, in_thinking=opened)
    assert all(step.text == text[step.start : step.end] == step.text.strip() for step in steps)
    assert "".join("".join(step.text.split()) for step in steps) == "".join(text.split())


@settings(max_examples=200, derandomize=True, deadline=None)
@given(TEXTS, st.sampled_from(PAIRS))
def test_whatever_was_thought_the_last_closing_marker_ends_it(thinking, pair):
    assert reply_of(f"<think>{thinking} Draft.</think>\nReply.").endswith("Reply.")
    assert not list(markers(quote("step", thinking + pair[1])))


@pytest.mark.parametrize(("opening", "closing"), PAIRS)
def test_a_marker_hides_no_slip_from_the_checks(opening, closing):
    for value, first_error in (63, None), (56, 0):
        result = misstep.score("Days in 9 weeks?", f"{opening}9 × 7 = {value}{closing}Done.")
        assert (result.first_error, result.steps[0].score) == (first_error, value == 63)
