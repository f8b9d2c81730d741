"""Which traces are of one problem.

`prompt_key` is for groups of rollouts, which must have been asked the same thing. `problem_key` is
for splits and resampling, where anything that may be the same problem must stay together.

These keys seed samples, splits and resamples, so a change to their bytes moves users' results.
"""

import hashlib
import json

from misstep.core.trace import Trace, TraceId


def prompt_key(trace: Trace, *apart_by: object) -> str:
    """A hash of all that the policy was given: earlier turns, problem, tools and passages.

    Spacing and the order of the tools do not count. `apart_by` is JSON that divides a group.
    """
    key = [_turns(trace), trace.problem.split(), *_tools_and_passages(trace), *apart_by]
    return hashlib.sha256(json.dumps(key).encode()).hexdigest()[:32]


def problem_key(trace: Trace) -> str:
    """A hash of the problem, case and spacing aside. A trace with none stands for itself."""
    text = trace.problem.strip() or " ".join(step.text for step in trace.steps)
    return text_key(text.lower())


def text_key(text: str) -> str:
    """A hash of a text, spacing aside, as 16 hexadecimal digits."""
    return hashlib.sha256(single_spaced(text).encode(errors="replace")).hexdigest()[:16]


def single_spaced(text: str) -> str:
    return " ".join(text.split())


def _turns(trace: Trace) -> list[object]:
    return [(turn.role, turn.text.split()) for turn in trace.context]


def _tools_and_passages(trace: Trace) -> list[object]:
    tools = sorted(
        json.dumps({"description": tool.description, "name": tool.name, "schema": tool.schema})
        for tool in trace.tools or ()
    )
    passages = [passage.split() for passage in trace.passages]
    return [tools, passages] if tools or passages else []


# Three jobs draw by other bytes than those above. New code has no use for these.


def annotation_seed(trace: Trace) -> str:
    """The parts of `prompt_key`, which choose the pairs that an annotation store holds."""
    parts = [trace.problem.split(), _turns(trace), _tools_and_passages(trace), trace.is_agent_run]
    return json.dumps(parts)


def flywheel_key(trace: Trace) -> str:
    """The problem, case and spacing aside, which draws a flywheel's validation problems."""
    return single_spaced(trace.problem.casefold())


def search_key(problem: str | None, row_id: TraceId | None) -> bytes:
    """A hash of the problem as written, which orders the resamples of a search's accuracy."""
    text = problem or f"\0{row_id}"
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
