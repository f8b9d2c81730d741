from dataclasses import replace

import pytest
from hypothesis import given, settings, strategies as st

import misstep
from misstep.core.keys import (
    annotation_seed,
    flywheel_key,
    problem_key,
    prompt_key,
    search_key,
    text_key,
)
from misstep.core.trace import Message, Step, Tool, Trace
from misstep.data.runner.groups import group_key
from misstep.data.stored.source import messages_to_json, setting_to_json
from misstep.evaluation.metrics import observe

PLAIN = Trace("Wie  groß ist\n2 + 2?", (Step("4."),))
RUN = Trace(
    "How many?",
    (Step("Two."),),
    context=(Message("system", "Be  brief."),),
    is_agent_run=True,
    tools=(Tool("look", "Finds é.", '{"type": "object"}'), Tool("add")),
    passages=("Two  cats.",),
)


def observed(*traces):
    scored = (misstep.score(one.problem, [step.text for step in one.steps]) for one in traces)
    return observe((one, [1.0]) for one in scored)[0]


def test_the_keys_that_seed_samples_and_splits_have_the_bytes_of_the_first_release():
    assert prompt_key(PLAIN) == "80bcf2833b493d1c0292b164af18ede7"
    assert prompt_key(RUN, "run") == "2a280ddea6629f62be87c05b5cbae29f"
    assert problem_key(PLAIN) == "c683e00cf2662984"
    assert problem_key(RUN) == "a84049d63720febe"
    assert problem_key(Trace("", (Step("A b"), Step("c")))) == "0e9f64031fcb2bc7"
    assert observed(PLAIN).seed == 55877043701835305
    assert flywheel_key(PLAIN) == "wie gross ist 2 + 2?"
    assert search_key(PLAIN.problem, 7).hex() == "1a14ac48c196e7b1"
    assert search_key("", 7).hex() == "4d518cf495a130ac"
    assert annotation_seed(PLAIN) == '[["Wie", "gro\\u00df", "ist", "2", "+", "2?"], [], [], false]'
    assert annotation_seed(replace(RUN, tools=(Tool("add"),))) == (
        '[["How", "many?"], [["system", ["Be", "brief."]]], '
        '[["{\\"description\\": \\"\\", \\"name\\": \\"add\\", \\"schema\\": null}"], '
        '[["Two", "cats."]]], true]'
    )


@pytest.mark.parametrize(
    "change",
    [
        {"problem": "HOW MANY?"},
        {"context": ()},
        {"context": (Message("user", "Be brief."),)},
        {"tools": (Tool("add"),)},
        {"passages": ("Three cats.",)},
        {"passages": ("Two", "cats.")},
    ],
)
def test_another_prompt_is_another_group_but_stays_on_the_same_side_of_a_split(change):
    other = replace(RUN, **change)
    assert prompt_key(other) != prompt_key(RUN)
    assert problem_key(other) == problem_key(RUN)


@pytest.mark.parametrize(
    "change",
    [
        {"id": 9, "steps": (Step("Three."),)},
        {"is_agent_run": False},
        {"tools": RUN.tools[::-1]},
        {"context": (Message("system", "Be brief.\n"),)},
        {"passages": (" Two cats.",)},
    ],
)
def test_rivals_may_differ_in_what_the_policy_wrote_in_spacing_and_in_the_order_of_tools(change):
    assert prompt_key(replace(RUN, **change)) == prompt_key(RUN)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.text("aB?é", min_size=1), min_size=1), st.text(" \t\n\u00a0", min_size=1))
def test_spacing_makes_no_new_key(words, gap):
    one, other = Trace(" ".join(words), ()), Trace(gap + gap.join(words), ())
    assert prompt_key(one) == prompt_key(other)
    assert problem_key(one) == problem_key(other)
    assert text_key(one.problem) == text_key(other.problem) != text_key(one.problem + " a")


@pytest.mark.parametrize("trace", [PLAIN, RUN])
def test_a_stored_row_has_the_key_of_its_trace(trace):
    source = {"context": messages_to_json(trace.context)}
    row = {"id": 0, "problem": trace.problem, "source": source, **setting_to_json(trace)}
    assert group_key(row, 0) == prompt_key(trace)


def test_traces_that_name_no_problem_are_resampled_apart():
    assert observed(*(Trace("", (Step(text),)) for text in "abcb")).problem_count == 3
