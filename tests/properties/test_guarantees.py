"""What holds for every property, on any text."""

import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings, strategies as st

from misstep.core.contract import checked_verdicts
from misstep.core.trace import Step, Trace
from misstep.scorers.properties.circularity import Circularity
from misstep.scorers.properties.contradiction import Contradiction
from misstep.scorers.properties.efficiency import Efficiency
from misstep.scorers.properties.hops import Hops
from misstep.scorers.properties.overlap import Coherence, Redundancy
from misstep.scorers.properties.premises import EXCERPT, read_document
from misstep.scorers.properties.sentences import MAX_SENTENCE_LENGTH, MAX_STEP_LENGTH, sentences_of

PIECES = [
    *("The shop is open. ", "The shop is not open. ", "So ", "because ", "Assume ", "Since "),
    *("x = 5", ", ", ". ", "?", "\n", "- ", "$", "<answer>", "</answer>", "Wait, ", "Okay. "),
    *("Let me double-check ", "Prove that ", "数学", "\x00", "The answer is 5. "),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=7).map("".join)
TRACES = st.builds(Trace, TEXTS, st.lists(TEXTS.map(Step), max_size=5).map(tuple))
QUICK = settings(
    max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)


@pytest.fixture(params=[Circularity, Coherence, Redundancy, Contradiction, Hops])
def scorer(request, bags, literal):
    models = [bags, literal] if request.param in (Contradiction, Hops) else [bags]
    return request.param("property", *models)


@QUICK
@given(TRACES, TRACES, st.integers(0, 5))
def test_neither_later_steps_nor_the_batch_change_a_verdict(scorer, trace, other, count):
    whole = checked_verdicts(scorer, [other, trace])[1]
    assert scorer.score([replace(trace, steps=trace.steps[:count])]) == [whole[:count]]
    assert all(v.reason and (v.score is None or v.score >= 0.5 or v.evidence) for v in whole)


@QUICK
@given(TRACES)
def test_no_token_is_wasted_twice(trace):
    for verdict in checked_verdicts(Efficiency(), [trace])[0]:
        assert verdict.parts["wasted_tokens"] <= verdict.parts["tokens"]


def test_the_models_work_grows_with_the_steps_and_not_with_the_prefixes(scorer, bags, literal):
    steps = tuple(Step(f"The shop sold {n} hats.") for n in range(30))
    scorer.score([Trace("The shop sold hats.", steps[:count]) for count in range(31)])
    assert len(bags.seen) <= 2 * 31 and len(literal.seen) <= 3 * 30


def test_a_step_past_the_limit_is_refused_and_the_rest_are_scored(scorer):
    steps = (Step("The shop is open. " * MAX_STEP_LENGTH), Step("The shop is open."))
    refused, scored = scorer.score([Trace("The shop is open.", steps)])[0]
    assert refused.abstention == "too_long" and scored.score is not None


def test_long_text_is_read_in_pieces_and_none_is_lost():
    text = " ".join(f"w{number}" for number in range(1_000))
    pieces = [sentence.text for sentence in sentences_of(text)]
    assert " ".join(pieces) == text and max(map(len, pieces)) <= MAX_SENTENCE_LENGTH
    excerpts = read_document(text).excerpts
    assert " ".join(excerpts) == text and max(map(len, excerpts)) <= EXCERPT


@pytest.mark.parametrize(
    ("result", "excerpts"),
    [
        (
            '{"city": "Oslo", "high_temp": 3, "tags": ["a"]}',
            ['city: Oslo; high temp: 3; tags: ["a"]'],
        ),
        ('[{"a": {"b": "\\u00e9"}}, {"b": null}]', ["b: é", "b: null"]),
        ('{"cut": "off', ['{"cut": "off']),
        ("[" * 99 + "]" * 99, ["[" * 99 + "]" * 99]),
    ],
)
def test_json_is_read_as_text(result, excerpts):
    assert read_document(result).excerpts == excerpts


def test_efficiency_loads_no_model():
    code = (
        "import sys, misstep; misstep.score('p', ['a'], scorer='efficiency');"
        "assert not {'torch', 'transformers', 'sympy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
