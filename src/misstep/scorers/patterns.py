"""The user's patterns, as a worker runs them."""

import re


def spans(patterns: list[str], texts: list[str], whole: bool) -> list[tuple[int, int, int, int]]:
    """For each pattern that is found: its index, that of the first text with it, and the span."""
    found = []
    for index, pattern in enumerate(map(re.compile, patterns)):
        matches = enumerate(map(pattern.fullmatch if whole else pattern.search, texts))
        if first := next(((index, i, *match.span()) for i, match in matches if match), None):
            found.append(first)
    return found
