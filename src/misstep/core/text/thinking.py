"""Where a model's thinking ends and its reply begins. Nothing else knows the markers.

Thinking is scratch paper: only the reply holds an answer or a verdict, and thinking that was
opened and never closed leaves no reply. A closing marker alone counts too, since many chat
templates write the opening one into the prompt. Time is linear in the text's length.
"""

import re
from bisect import bisect
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import Any, NamedTuple

from misstep.core.trace import Step, Trace

_NATIVE = {
    "<think>": "</think>",  # DeepSeek, Qwen, GLM, Nemotron, OLMo, Kimi K2
    "[THINK]": "[/THINK]",  # Magistral and later Mistral models
    "◁think▷": "◁/think▷",  # Kimi-VL and Kimi-Dev
    "<|channel>": "<channel|>",  # Gemma 4
    "<seed:think>": "</seed:think>",
    "<|begin_of_thought|>": "<|end_of_thought|>",  # Sky-T1, OpenThinker
    "<|content_thinking|>": "<|content_text|>",  # Inkling
}
_PROMPTED = {"<reasoning>": "</reasoning>", "<thought>": "</thought>"}
"""Tags that a prompt asks for. A thinking model may write them within its own thinking."""
_ALIASES = {"<thinking>": "<think>", "</thinking>": "</think>"}
_CHANNELS = "harmony"
"""The family of gpt-oss's markers, where each message has a header that names its channel."""

_HEADER_TOKENS = ("<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>", "<|eom|>")
_FINAL_HEADER = "<|end|><|start|>assistant<|channel|>final<|message|>"

_TAGS = {
    tag.lower(): (opener, tag == opener)
    for opener, closer in (_NATIVE | _PROMPTED).items()
    for tag in (opener, closer)
}
_TAGS |= {alias: _TAGS[tag] for alias, tag in _ALIASES.items()}
_WORDS = r"[^<>\n]{0,80}+"
_BODY_FOLLOWS = rf"{_WORDS}(?:<\|constrain\|>{_WORDS})?<\|message\|>"
_CHANNEL = rf"<\|channel\|>\w{{1,20}}+(?:{_BODY_FOLLOWS})?"
_MARKER = re.compile(
    r"(?=[<\[◁a])(?:"
    rf"(?P<header>(?:<\|(?:end|call|return|eom)\|>)?"
    rf"(?:<\|start\|>(?:{_WORDS}{_CHANNEL}|{_BODY_FOLLOWS})|{_CHANNEL})"
    r"|assistant(?:analysis|commentary|final))"  # a header that lost its special tokens
    rf"|(?P<tag>\[/?THINK\]|(?!\[)(?ai:{'|'.join(map(re.escape, _TAGS))}))"
    r"(?:(?<=<\|channel>)thought)?)"
)
# The prompt holds the start of the first header. Without its special tokens, only the channel's
# name is left, and it runs into the first word.
_FIRST_HEADER = re.compile(
    r"\s*+(?P<header>to=\w{1,40}<\|message\|>|analysis(?=[a-z(\[])"
    r"|(?:analysis|final)(?=[A-Z\d\\$*#\"\u2e80-\u9fff]))"
)
_TO_THE_USER = re.compile(r"(?:<\|channel\|>|assistant|^)final|to=user<")
_OTHER_SPEAKER = re.compile(r"<\|start\|>(?!assistant\b)")
_TOKEN = re.compile(r"<[^<>]+>|\[/?THINK\]")
_END_OF_TURN = re.compile(r"(?:<[|｜][\w▁]{2,40}[|｜]>|<turn\|>|</s>|<eos>|<end_of_turn>|\s)+\Z")
_TAG_START = re.compile("<[/|｜A-Za-z]")
"""The start of every marker and special token in angle brackets."""
_MAX_END_CHARS = 200


@dataclass(frozen=True, slots=True)
class Marker:
    """A tag or header that opens or closes thinking, and its span in the text."""

    start: int
    end: int
    family: str
    opens: bool


class Section(NamedTuple):
    """A stretch of thinking or of reply. `start:end` has its markers, and the body does not."""

    start: int
    body_start: int
    body_end: int
    end: int
    is_thinking: bool


def sections(text: str, *, opened: bool = False) -> list[Section]:
    """`text` cut into stretches of thinking and of reply, in order.

    The last is thinking only if that was never closed. `opened` says that the text begins inside
    the thinking, as it does after a prompt that `opens_thinking`.
    """
    if not may_have_markers(text):
        return [Section(0, 0, len(text), len(text), opened)]
    found: list[Section] = []
    start = body = counted = fences = 0
    is_thinking, family, shown = opened, "", False
    for marker in markers(text):
        if is_thinking:
            if marker.opens:
                is_first = not family and _is_blank(text, body, marker.start)
                if not (is_first or marker.family == _CHANNELS):
                    continue
            elif marker.family in _PROMPTED and marker.family != family:
                continue
        else:
            fences += text.count("```", max(counted, body), marker.start)
            counted = marker.start
            # A reply may show the tags in a block of code.
            if fences % 2 and marker.family != _CHANNELS and (marker.opens or shown):
                shown = True
                continue
            if found and not marker.opens and _is_blank(text, marker.end, len(text)):
                # A stray one after the reply does not make the reply a thought.
                return [*found, Section(start, body, marker.start, len(text), False)]
        if marker.opens:
            found.append(Section(start, body, marker.start, marker.start, is_thinking))
            start = marker.start
        else:
            found.append(Section(start, body, marker.start, marker.end, True))
            start = marker.end
        body, fences, shown = marker.end, 0, False
        is_thinking, family = marker.opens, marker.family
    return [*found, Section(start, body, len(text), len(text), is_thinking)]


def may_have_markers(text: str) -> bool:
    """A quick test, which is false for most texts that have no marker and for none that has."""
    if "THINK" in text or "◁" in text or "assistant" in text:
        return True
    if "<" in text and _TAG_START.search(text):
        return True
    return _FIRST_HEADER.match(text) is not None


def markers(text: str) -> Iterator[Marker]:
    """The markers that open or close thinking in `text`. One in quotation marks is only text."""
    if not may_have_markers(text):
        return
    first = _FIRST_HEADER.match(text)
    for match in [*filter(None, [first]), *_MARKER.finditer(text, first.end() if first else 0)]:
        if header := match["header"]:
            yield Marker(*match.span("header"), _CHANNELS, not _TO_THE_USER.search(header))
            continue
        start, end = match.span()
        before = text[start - 1 : start]
        if not (before and before in "`'\"" and text.startswith(before, end)):
            yield Marker(start, end, *_TAGS[match["tag"].lower()])


def blanked(text: str, filler: str = " ") -> str:
    """`text` with `filler` for each character of a marker, so that positions in it still hold."""
    pieces, position = [], 0
    for marker in markers(text):
        pieces += [text[position : marker.start], filler * (marker.end - marker.start)]
        position = marker.end
    return "".join([*pieces, text[position:]])


def thinking_spans(text: str, *, opened: bool = False) -> list[tuple[int, int]]:
    """The spans of the thinking in `text`, markers included."""
    parts = sections(text, opened=opened)
    return [(part.start, part.end) for part in parts if part.is_thinking and part.end > part.start]


def ends_in_thinking(text: str, *, opened: bool = False) -> bool:
    return sections(text, opened=opened)[-1].is_thinking


def opening_of(prompt: str) -> str:
    """The opening marker that a rendered prompt ends in, with the white space after it, if any.

    A marker further up is the user's text, such as "reason between <think> and </think>".
    """
    tail = prompt[-_MAX_END_CHARS:]
    for marker in list(markers(tail))[-1:] if may_have_markers(tail) else ():
        if marker.opens and not tail[marker.end :].strip():
            return tail[marker.start :]
    return ""


def opens_thinking(prompt: str) -> bool:
    """Whether the model starts inside its thinking, after this rendered prompt."""
    return bool(opening_of(prompt))


def closing_of(opening: str) -> str:
    """The marker that closes the thinking which `opening_of` found."""
    family = next(markers(opening)).family
    return (_NATIVE | _PROMPTED).get(family, _FINAL_HEADER)


def with_opening(opening: str, text: str) -> str:
    """`text` with the marker that its prompt wrote, so that it shows that it begins as thinking."""
    marker, start = opening.rstrip(), text.lstrip()
    return marker + text if start and not start.startswith(marker) else text


def with_markers(thinking: str, reply: str) -> str:
    """One text from a separate reasoning field and its reply. With no reply it stays open."""
    if not thinking.strip():
        return reply
    return f"<think>{thinking}" + (f"</think>\n\n{reply}" if reply.strip() else "")


def reply_of(text: str, *, opened: bool = False) -> str:
    """The text outside the thinking. It is empty if the thinking was never closed."""
    return reply_of_steps([Step(text, is_thinking=opened)])


def reply_of_steps(steps: Sequence[Step]) -> str:
    """The text of `steps` outside the thinking. It is empty if the thinking was never closed."""
    said, is_open = _read_steps(steps)
    return "" if is_open else "\n\n".join(filter(None, said))


def step_replies(steps: Sequence[Step]) -> list[str]:
    """Each step's text outside the thinking, which is empty for a step that is all thinking."""
    return _read_steps(steps)[0]


def added_replies(trace: Trace, added: Sequence[str]) -> list[str]:
    """The text outside the thinking for each step that a policy adds to `trace`."""
    return step_replies([*trace.steps, *map(Step, added)])[len(trace.steps) :]


def _read_steps(steps: Sequence[Step]) -> tuple[list[str], bool]:
    """Each step's text outside the thinking, and whether the last leaves the thinking open."""
    texts = [step.text for step in steps if not step.is_thinking]
    if len(texts) == len(steps) and not may_have_markers("\n\n".join(texts)):
        return list(map(str.strip, texts)), False
    said: list[str] = []
    is_open = False
    for opened, run in groupby(steps, lambda step: step.is_thinking):
        texts = [step.text for step in run]
        if opened and len(said) + len(texts) < len(steps):  # the next step is where it ends
            said += [""] * len(texts)
            continue
        text = "\n\n".join(texts)
        parts = sections(text, opened=opened)
        is_open = parts[-1].is_thinking
        starts = list(accumulate((len(one) + 2 for one in texts), initial=0))
        pieces: list[list[str]] = [[] for _ in texts]
        for part in (part for part in parts if not part.is_thinking):
            first, last = (bisect(starts, at) - 1 for at in (part.body_start, part.body_end))
            for index in range(first, last + 1):
                end = min(part.body_end, starts[index + 1])
                pieces[index].append(_trimmed(text[max(part.body_start, starts[index]) : end]))
        said += ["\n\n".join(filter(None, own)) for own in pieces]
    return said, is_open


def marker_tokens(special: Collection[str]) -> frozenset[str]:
    """The special tokens that decoding must keep, so that thinking can be told from the reply."""
    # Elsewhere than in a header, `<|end|>` ends the turn, as it does for Phi.
    header = _HEADER_TOKENS if "<|message|>" in special else ()
    return frozenset({*_NATIVE, *_NATIVE.values(), *header})


def around_markers(text: str, tokens: Collection[str], change: Callable[[str], str]) -> str:
    """`change` applied to all of a model's own text, but for the `tokens` in its own markers.

    A header that gives the turn to a user or a tool is not its own.
    """
    pieces, position = [], 0
    for marker in markers(text):
        if _OTHER_SPEAKER.search(text, marker.start, marker.end):
            continue
        for token in _TOKEN.finditer(text, marker.start, marker.end):
            if token[0] in tokens:
                pieces += [change(text[position : token.start()]), token[0]]
                position = token.end()
    return "".join([*pieces, change(text[position:])])


def dropped_ids(tokenizer: Any) -> frozenset[int]:
    """The ids of a Hugging Face tokenizer's special tokens, except the markers of thinking."""
    added = tokenizer.added_tokens_decoder
    special = {id_: token.content for id_, token in added.items() if token.special}
    kept = marker_tokens(set(special.values()))
    return frozenset(id_ for id_, token in special.items() if token not in kept)


def decoder(tokenizer: Any) -> Callable[[Sequence[int]], str]:
    """A Hugging Face tokenizer's `decode`, which drops all special tokens but the markers."""
    dropped = dropped_ids(tokenizer)

    def decode(ids: Sequence[int]) -> str:
        shown = [id_ for id_ in ids if id_ not in dropped]
        return str(tokenizer.decode(shown, clean_up_tokenization_spaces=False))

    return decode


def _is_blank(text: str, start: int, end: int) -> bool:
    return end - start <= _MAX_END_CHARS and not _trimmed(text[start:end])


def _trimmed(text: str) -> str:
    """Without the white space around it, and the token that ends a turn."""
    text = text.strip()
    if text.endswith(">") and (end := _END_OF_TURN.search(text, len(text) - _MAX_END_CHARS)):
        return text[: end.start()]
    return text
