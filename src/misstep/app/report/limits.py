"""How much of each text goes into a page. docs/reference/report.md states these limits."""

import json
from collections.abc import Iterable
from typing import NamedTuple

MAX_NOTE_LENGTH = 600
MAX_NAME_LENGTH = 120
MAX_SHOWN_LENGTH = 20_000


class TextBudget(NamedTuple):
    """The characters that one trace may spend on texts of one kind."""

    total: int
    longest: int
    shortest: int = 200

    def share(self, lengths: Iterable[int]) -> int:
        """Where to cut each text. Short ones stay whole, and the others share what they leave."""
        ordered, left = sorted(lengths), self.total
        for index, length in enumerate(ordered):
            fair = left // (len(ordered) - index)
            if min(length, self.longest) > fair:
                return max(fair, self.shortest)
            left -= min(length, self.longest)
        return self.longest


WRITTEN = TextBudget(total=500_000, longest=MAX_SHOWN_LENGTH)
RECEIVED = TextBudget(total=200_000, longest=8_000)
GIVEN = TextBudget(total=50_000, longest=8_000)


def as_text(value: object, limit: int = MAX_NOTE_LENGTH) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= limit else text[: limit - 1] + "…"


def as_name(value: object) -> str:
    return as_text(value, MAX_NAME_LENGTH)
