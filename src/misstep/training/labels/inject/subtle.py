"""Faults written by a language model, and what a program can verify of them."""

import re
from difflib import SequenceMatcher

from misstep.core.policy import Extension, Request
from misstep.core.trace import Trace
from misstep.data.answers.correctness import same_answer
from misstep.data.answers.extraction import trace_answer
from misstep.training.labels.inject.calculations import read_step
from misstep.training.labels.inject.flawed import Flawed, Kind
from misstep.training.labels.inject.numbers import find_numbers

_INSTRUCTION = """\
We are making test data for a grader. Below is the rest of a correct solution, from the point \
where your reply goes on. Write it again with one subtle mistake of reasoning in its first step, \
such as a misread condition, a wrong quantity or a wrong formula, which changes that step's \
result. Work the later steps out correctly from there, so that the final answer changes. Keep the \
number of steps ({count}), the wording and the format, with a blank line between steps. Never hint \
at the mistake.

{rest}"""
_HINT = re.compile(
    r"\b(?:mistak|error|incorrect|wrong|flaw|oops|subtle|deliberate|intentional|misread|grader"
    r"|should (?:be|have)|instead of|actually|wait\b)",
    re.IGNORECASE,
)
_FORMATS = ("<<", "####", r"\boxed", r"\[", r"\(", "**", "\n")
_LEAST_LIKENESS = 0.5
_LENGTH_RATIO = 1.5


def subtle_sites(trace: Trace) -> list[int]:
    """Steps with a formula. In one that only states the answer, a fault is a mere mismatch."""
    return [index for index, step in enumerate(trace.steps) if "=" in step.text]


def request_for(trace: Trace, at: int, seed: int) -> Request:
    """The earlier steps are the reply's prefill, so the model cannot change them."""
    rest = [step.text for step in trace.steps[at:]]
    return Request(
        trace=Trace(
            trace.problem, trace.steps[:at], trace.id, trace.context, passages=trace.passages
        ),
        seed=seed,
        steps=len(rest),
        feedback=_INSTRUCTION.format(count=len(rest), rest="\n\n".join(rest)),
    )


def verified(trace: Trace, at: int, reply: Extension) -> Flawed | None:
    """None unless the reply keeps the style, goes wrong at `at`, and ends in another answer."""
    right = [step.text for step in trace.steps]
    written = list(reply.steps)
    if len(written) != len(right) - at:  # a model may end each step with one line break
        written = [line for step in written for line in step.splitlines() if line.strip()]
    if reply.stop is not None or len(written) != len(right) - at:
        return None
    if not all(map(_keeps_style, right[at:], written)) or not _goes_wrong(right[at:], written):
        return None
    reason = f"a model rewrote it; it should be: {right[at]}"
    flawed = Flawed(Kind.SUBTLE, (*right[:at], *written), at, reason)
    before, after = trace_answer(trace), trace_answer(flawed.trace_from(trace))
    if before and after and same_answer(before, after, problem=trace.problem) is False:
        return flawed
    return None


def _keeps_style(right: str, written: str) -> bool:
    if len(_HINT.findall(written)) > len(_HINT.findall(right)):
        return False
    if any((mark in right) != (mark in written) for mark in _FORMATS):
        return False
    shorter, longer = sorted((len(right), len(written)))
    before, after = (re.findall("[a-z]+", text.lower()) for text in (right, written))
    likeness = SequenceMatcher(None, before, after, autojunk=False).ratio()
    return longer <= shorter * _LENGTH_RATIO + 10 and likeness >= _LEAST_LIKENESS


def _goes_wrong(right: list[str], written: list[str]) -> bool:
    """Whether the first step gets another result, which the later steps take up.

    A step that is only reworded, with the mistake made later, would be labelled wrongly.
    """
    old, new = (read_step(steps[0], 0) for steps in (right, written))
    if old[1] and new[1]:
        old_results, new_results = ({c.shown for c in read[1]} for read in (old, new))
    else:
        old_results, new_results = ({n.value for n in read[0]} for read in (old, new))
    wrong = new_results - {number.value for text in right for number in find_numbers(text)}
    later = {number.value for text in written[1:] for number in find_numbers(text)}
    is_taken_up = len(written) == 1 or not wrong.isdisjoint(later)
    return bool(wrong) and bool(old_results - new_results) and is_taken_up
