"""Which scale a word such as "older", "cheapest" or "to the left of" is on, and at which end."""

import re
from typing import TypeAlias

Direction: TypeAlias = tuple[str, int]
"""A scale, and 1 for its high end or -1 for its low end."""

MAGNITUDE = "large"
SEQUENCE = "early"

# The high end, then the low one. A word such as "short" is on two scales.
_OPPOSITES = (
    "old/young new, tall/short, long/short, heavy/light, dark/light, bright/dim, fast quick/slow, "
    "large big great/small, high/low, expensive costly pricey dear/cheap inexpensive, "
    "rich wealthy/poor, hot warm/cold cool, strong/weak, wide broad/narrow, deep/shallow, "
    "thick/thin, difficult hard/easy, firm hard/soft, loud noisy/quiet, far/near close, good/bad, "
    "early/late, happy/sad, wet/dry, clean/dirty, safe/dangerous, full/empty"
)
_IRREGULAR = {
    "better": "good",
    "best": "good",
    "worse": "bad",
    "worst": "bad",
    "farther": "far",
    "further": "far",
    "farthest": "far",
    "furthest": "far",
    "elder": "old",
    "eldest": "old",
}
PLACES: dict[str, Direction] = {
    "before": (SEQUENCE, 1),
    "after": (SEQUENCE, -1),
    "ahead of": (SEQUENCE, 1),
    "in front of": (SEQUENCE, 1),
    "behind": (SEQUENCE, -1),
    "above": ("high", 1),
    "below": ("high", -1),
    "right of": ("right", 1),
    "left of": ("right", -1),
    "north of": ("north", 1),
    "south of": ("north", -1),
    "east of": ("east", 1),
    "west of": ("east", -1),
}
ENDS: dict[str, Direction] = {
    "left": ("right", -1),
    "right": ("right", 1),
    "top": ("high", 1),
    "bottom": ("high", -1),
    "front": (SEQUENCE, 1),
    "back": (SEQUENCE, -1),
    "first": (SEQUENCE, 1),
    "last": (SEQUENCE, -1),
}
_SPELLING = re.compile(r"(?<=([a-z]))\1$|e$")


def _stem(adjective: str) -> str:
    """Equal for "big" and "bigg", "heavy" and "heavi", "large" and "larg"."""
    return _SPELLING.sub("", adjective.replace("y", "i"))


def _directions() -> dict[str, list[Direction]]:
    directions: dict[str, list[Direction]] = {}
    for pair in _OPPOSITES.split(", "):
        high, low = (end.split() for end in pair.split("/"))
        for sign, end in ((1, high), (-1, low)):
            for adjective in end:
                directions.setdefault(_stem(adjective), []).append((high[0], sign))
    return directions


_DIRECTIONS = _directions()


def scale_of_adjective(adjective: str) -> list[Direction]:
    """An adjective that we do not know is a scale of its own."""
    stem = _stem(adjective)
    return _DIRECTIONS.get(stem, [(stem, 1)])


def scale_of_degree(phrase: str) -> list[Direction]:
    """For a comparative or a superlative, such as "older", "least expensive" or "more apples"."""
    degree, _, rest = phrase.partition(" ")
    if degree in ("more", "most", "less", "least", "fewer", "fewest"):
        sign = 1 if degree in ("more", "most") else -1
        return [(scale, sign * end) for scale, end in scale_of_adjective(rest or MAGNITUDE)]
    if rest or degree in ("other", "rather"):
        return []
    if degree.removesuffix("most") in ENDS:
        return [ENDS[degree.removesuffix("most")]]
    adjective = _IRREGULAR.get(degree) or re.sub(r"e(?:r|st)$", "", degree)
    return scale_of_adjective(adjective) if adjective != degree else []
