"""Text for a terminal: untrusted text made safe, and counts with their nouns."""

import re

# Control characters move the cursor or start escape sequences, direction marks reorder what is
# around them, and lone surrogates cannot be encoded.
UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, width: int | None = None) -> str:
    """`text` on one line, with unsafe characters spelt out, and cut to `width` if given."""
    if width is not None and len(text) > width:
        text = text[: width - 1] + "…"
    flat = re.sub(r"[\t\r\n]+", " ", text)
    return UNSAFE.sub(lambda match: ascii(match[0])[1:-1], flat)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff]")
"""Characters that take no room, and so can hide inside a number or a word."""
