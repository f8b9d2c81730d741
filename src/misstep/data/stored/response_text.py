"""A trace's text as the policy wrote it, with whatever stood between its steps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Self

from misstep.core.trace import Step
from misstep.data.values import decode_cell

BLANK_LINE = "\n\n"


@dataclass(frozen=True, slots=True)
class Written:
    text: str
    starts: tuple[int, ...]
    """Where each step begins."""

    @classmethod
    def joined(cls, steps: Sequence[Step], separator: str = BLANK_LINE) -> Self:
        starts = accumulate((len(step.text) + len(separator) for step in steps[:-1]), initial=0)
        return cls(separator.join(step.text for step in steps), tuple(starts))

    @classmethod
    def found_in(cls, cells: Any, steps: Sequence[Step]) -> Self:
        """The text among `cells` that the steps were split from; failing that, the steps joined.

        Thinking and a reply are two texts, whose offsets count as if a blank line joined them.
        """
        starts = tuple(step.start for step in steps if step.start is not None)
        if len(starts) < len(steps):
            return cls.joined(steps)
        texts, pieces, done, offset = list(_texts(cells)), [], 0, 0
        while done < len(steps):
            held = {text: _steps_held(text, offset, steps, done) for text in texts}
            piece = max(held, key=lambda text: (held[text], -len(text)), default="")
            if not held.get(piece):
                return cls.joined(steps)
            pieces.append(piece)
            done, offset = done + held[piece], offset + len(piece) + len(BLANK_LINE)
        return cls(BLANK_LINE.join(pieces), starts)


def _steps_held(text: str, offset: int, steps: Sequence[Step], first: int) -> int:
    for index in range(first, len(steps)):
        start = (steps[index].start or 0) - offset
        if start < 0 or not text.startswith(steps[index].text, start):
            return index - first
    return len(steps) - first


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
        value = decode_cell(value)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
