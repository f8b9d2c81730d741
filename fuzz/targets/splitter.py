"""Splitting text into steps, by every rule. An input is the text."""

import json
from itertools import pairwise

from misstep.core.text.regions import BLOCK, find_regions, mask
from misstep.core.text.splitting import RULES, split_steps
from misstep.core.text.thinking import sections
from targets.material import ROOT, literals, to_bytes, to_text, words
from targets.mutating import TextMutator

MAX_BYTES = 12_000


def check(data: bytes) -> int:
    """Returns the number of steps by the default rule."""
    text = to_text(data)
    regions, masked = find_regions(text), mask(text)
    assert all(0 <= r.start <= r.body_start <= r.body_end <= r.end <= len(text) for r in regions)
    assert all(before.end <= after.start for before, after in pairwise(regions))
    assert len(masked) == len(text)
    masked = _masked_by_section(text)
    # Every rule on every input would be five times as slow; a mutation changes the length.
    other = RULES[1 + len(data) % (len(RULES) - 1)]
    _check_rule(text, masked, other, min_chars=len(data) % 5 * 10)
    return _check_rule(text, masked, "auto", min_chars=0)


def _masked_by_section(text: str) -> str:
    """No block goes on past the end of the thinking."""
    pieces = []
    for part in sections(text):
        body = mask(text[part.body_start : part.body_end])
        pieces += [" " * (part.body_start - part.start), body, " " * (part.end - part.body_end)]
    return "".join(pieces)


def _check_rule(text: str, masked: str, rule: str, *, min_chars: int) -> int:
    steps = split_steps(text, rule=rule, min_chars=min_chars)
    position = 0
    for step in steps:
        assert step.start is not None and step.end is not None
        assert position <= step.start, "steps overlap"
        assert step.text == text[step.start : step.end], "the offsets give another text"
        assert step.text == step.text.strip() != "", "a step is blank or padded"
        assert not text[position : step.start].strip(), "text is lost"
        assert len(steps) == 1 or len(step.text) >= min_chars, "a short step was not merged"
        is_inside = step.start and masked[step.start - 1 : step.start + 1] == BLOCK * 2
        assert not is_inside, "a step begins inside a block"
        position = step.end
    assert not text[position:].strip(), "the end is lost"
    return len(steps)


def seeds() -> list[bytes]:
    paths = (ROOT / "examples" / name for name in ("traces.jsonl", "code.jsonl"))
    rows = [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]
    return [to_bytes(row.get("solution") or "\n\n".join(row["steps"])) for row in rows]


def borrowed_seeds() -> list[bytes]:
    return list(map(to_bytes, _samples()))


def mutator() -> TextMutator:
    return TextMutator(words("core/text/*.py"), _samples())


def _samples() -> list[str]:
    return [*literals("tests/text/*.py"), *literals("tests/thinking/test_markers.py")]
