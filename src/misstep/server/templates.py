"""The problem and the response in a text that was decoded with its chat template."""

import re
import unicodedata
from itertools import islice

from misstep.text.thinking import around_markers, marker_tokens, opening_of, with_opening

_SPECIAL = re.compile(
    r"<[|｜][\w▁]{2,40}[|｜]>|</?s>|<(?:[be]os|pad|turn\||(?:start|end)_of_turn)>"
)
_TURN = (
    r"<\|im_start\|>{0}\n|<\|start_header_id\|>{0}<\|end_header_id\|>|<start_of_turn>{0}\n"
    r"|<\|turn>{0}\n|<\|start\|>{0}(?:<\|message\|>)?"
    r"|<[|｜]{0}[|｜]>"
)
_USER = re.compile(_TURN.format("user") + r"|\[INST\]", re.IGNORECASE)
_ASSISTANT = re.compile(_TURN.format("(?:assistant|model)") + r"|\[/INST\]", re.IGNORECASE)
_LEAST_KEPT_CHARS = 16
"""Of a prompt that was cut. Fewer could match by chance."""
_MOST_TRIES = 100


def parted(query: str, prompt: str) -> tuple[str, str] | None:
    """None if `query` does not hold `prompt`. The first marker counts: a policy can write more."""
    if not prompt.strip():
        turn = _ASSISTANT.search(query)
        prompt, rest = (query[: turn.start()], query[turn.end() :]) if turn else ("", query)
    elif (end := _end_of(prompt.strip(), query)) is None:
        return None
    else:
        rest = query[end:]
        # A prompt that was sent bare is followed by the rest of its template.
        turn = _ASSISTANT.search(rest)
        if turn and not _SPECIAL.sub("", rest[: turn.start()]).strip():
            rest = rest[turn.end() :]
    asked = _ASSISTANT.split(_USER.split(prompt)[-1])[0]
    kept = marker_tokens(set(_SPECIAL.findall(rest)))
    response = around_markers(rest, kept, lambda text: _SPECIAL.sub("", text))
    return _SPECIAL.sub("", asked).strip(), with_opening(opening_of(prompt), response)


def _end_of(prompt: str, query: str) -> int | None:
    """Decoding may change spaces, accents and special tokens, and a long prompt loses its start."""
    if (at := query.find(prompt)) >= 0:
        return at + len(prompt)
    sought, (text, ends) = _skeleton(prompt)[0], _skeleton(query)
    if not sought:
        return 0
    if (at := text.find(sought)) >= 0:
        return ends[at + len(sought) - 1]
    tails = re.finditer(re.escape(sought[-_LEAST_KEPT_CHARS:]), text[: len(sought)])
    kept = [
        tail.end() for tail in islice(tails, _MOST_TRIES) if sought.endswith(text[: tail.end()])
    ]
    return ends[kept[-1] - 1] if kept else None


def _skeleton(text: str) -> tuple[str, list[int]]:
    """The characters that any tokenizer keeps, and where each ends in `text`."""
    kept, ends = [], []
    for end, written in enumerate(_SPECIAL.sub(lambda token: " " * len(token[0]), text), 1):
        for char in unicodedata.normalize("NFKD", written):
            if not (char.isspace() or unicodedata.combining(char) or char == "\ufffd"):
                kept.append(char)
                ends.append(end)
    return "".join(kept), ends
