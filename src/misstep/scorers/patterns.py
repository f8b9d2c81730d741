"""The regular expressions that users write in rules and rubrics.

A pattern can take exponential time, and only a process of its own can be stopped in the middle. So
`spans` runs in a worker, and this module imports nothing that would slow the worker's start.
"""

import re

SPANS = "misstep.scorers.patterns:spans"


def checked_pattern(pattern: str) -> str:
    """`pattern`, for a pydantic validator. Raises ValueError if it does not compile."""
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return pattern


def spans(patterns: list[str], texts: list[str], whole: bool) -> list[tuple[int, int, int, int]]:
    """For each pattern that is found: its index, that of the first text with it, and the span."""
    found = []
    for index, pattern in enumerate(map(re.compile, patterns)):
        matches = enumerate(map(pattern.fullmatch if whole else pattern.search, texts))
        if first := next(((index, i, *match.span()) for i, match in matches if match), None):
            found.append(first)
    return found
