"""The texts that a claim may rest on, as short excerpts, and the search among them."""

import heapq
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from misstep.core import Step, Trace
from misstep.models import Embeds
from misstep.scorers.properties.sentences import keys_in, quote, sentence_spans

EXCERPT = 450
"""The most characters in an excerpt, apart from its title."""
_MAX_TITLE_LENGTH = 80
_LONG_VALUE = 120
"""A longer string in JSON is a document; a shorter one is a field of a record."""
_MAX_DEPTH = 40
_SENTENCE_END = re.compile(r"(?<=[\w)\"”]{2}[.!?])\s+(?![a-z])|(?<=[。！？])|\n")


SHORTLIST = 16
"""So many excerpts, found by their words, are embedded for a claim, however long the sources."""
_COMMON = 2_000
"""A word in more excerpts than this tells them apart too little to be followed to all of them."""


@dataclass(frozen=True, slots=True)
class Document:
    """A passage or a tool result as short excerpts, with an index of their words."""

    excerpts: Sequence[str]
    index: Mapping[str, Sequence[int]]
    """The excerpts that hold each word or number."""


@lru_cache(maxsize=2_048)
def _read_short(text: str) -> Document:
    excerpts = list(dict.fromkeys(piece for part in _texts(text) for piece in _excerpts(part)))
    index = defaultdict(list)
    for number, excerpt in enumerate(excerpts):
        for key in keys_in(excerpt):
            index[key].append(number)
    return Document(excerpts, dict(index))


_read_long = lru_cache(maxsize=8)(_read_short.__wrapped__)


def read_document(text: str) -> Document:
    """`text` as a document. It is cached, since every prefix of a run holds the same results."""
    return _read_long(text) if len(text) > 100_000 else _read_short(text)


def _texts(text: str) -> list[str]:
    if text.lstrip()[:1] in ("{", "["):
        try:
            return list(_flattened(json.loads(text), "", 0))
        except (ValueError, RecursionError):
            pass
    return [text]


def _flattened(value: Any, key: str, depth: int) -> Iterator[str]:
    """Each long string by itself, and each record's short fields together, as `key: value`."""
    if depth > _MAX_DEPTH:
        raise RecursionError
    items = value.items() if isinstance(value, dict) else ((key, item) for item in value)
    fields, documents = [], []
    for name, item in items:
        if isinstance(item, dict | list) and not _is_short_list(item):
            yield from _flattened(item, name, depth + 1)
        elif isinstance(item, str) and len(item) > _LONG_VALUE:
            documents.append(item)
        else:
            shown = item if isinstance(item, str) else json.dumps(item, ensure_ascii=False)
            fields.append(f"{name.replace('_', ' ')}: {shown}" if name else shown)
    title = value.get("title") if isinstance(value, dict) else None
    yield from (f"{title}\n{text}" if isinstance(title, str) else text for text in documents)
    if fields:
        yield "; ".join(fields)


def _is_short_list(value: object) -> bool:
    return isinstance(value, list) and not any(
        isinstance(item, dict | list) or len(str(item)) > _LONG_VALUE for item in value
    )


def _excerpts(text: str) -> Iterator[str]:
    """A short first line is a title, and goes with every excerpt: it says who `he` or `it` is."""
    first, _, rest = text.strip().partition("\n")
    title = ""
    if len(first) <= _MAX_TITLE_LENGTH and len(rest) > _LONG_VALUE and not first.endswith("."):
        title, text = first.strip('"# \r') + ": ", rest
    held: list[str] = []
    size = 0
    for sentence in _pieces(text):
        if held and size + len(sentence) > EXCERPT:
            yield title + " ".join(held)
            # Excerpts overlap, so that a sentence is also read with the one before it.
            held = held[-1:] if len(held[-1]) + len(sentence) < EXCERPT else []
            size = sum(len(piece) + 1 for piece in held)
        held.append(sentence)
        size += len(sentence) + 1
    if held:
        yield title + " ".join(held)


def _pieces(text: str) -> Iterator[str]:
    for sentence in _SENTENCE_END.split(text):
        start = 0
        while start < len(sentence):
            end = start + EXCERPT
            if end < len(sentence):
                end = sentence.rfind(" ", start + EXCERPT // 2, end) + 1 or end
            if piece := " ".join(sentence[start:end].replace('""', '"').split()):
                yield piece
            start = end


@dataclass(frozen=True, slots=True)
class Premise:
    """An excerpt, and where it came from."""

    text: str
    source: str
    """Such as `passage 2`."""

    def cited_for(self, claim: str) -> str:
        """Its source, with the sentence that has most in common with `claim`."""
        wanted = keys_in(claim)
        sentences = [self.text[start:end] for start, end in sentence_spans(self.text)]
        nearest = max(sentences, key=lambda text: len(keys_in(text) & wanted), default=self.text)
        return f"{self.source}: {quote(nearest)}"


class PremiseIndex:
    """The texts that a trace has been given so far, searched by words and then by embedding."""

    def __init__(self, embeddings: Embeds) -> None:
        self._embeddings = embeddings
        self._premises: list[Premise] = []
        self._holders: dict[str, list[int]] = defaultdict(list)
        self._unread: list[tuple[str, str]] = []
        self._seen: set[str] = set()

    def add(self, text: str, source: str) -> None:
        if text.strip() and text not in self._seen:
            self._seen.add(text)
            self._unread.append((text, source))

    def add_givens(self, trace: Trace) -> None:
        for number, passage in enumerate(trace.passages, 1):
            self.add(passage, f"passage {number}")
        for message in trace.context:
            self.add(message.text, f"the {message.role} message")

    def add_replies(self, step: Step, index: int) -> None:
        for call in step.calls:
            if call.result is not None:
                self.add(call.result.text, f"the result of {call.name} in step {index + 1}")
        for reply in step.replies:
            self.add(reply.text, f"the {reply.role} message after step {index + 1}")

    def search(self, query: str, count: int) -> list[tuple[Premise, float]]:
        """The nearest premises with their cosines."""
        self._read()
        if not (found := [self._premises[number] for number in self._shortlist(query)]):
            return []
        vectors = self._embeddings.embed([query, *(premise.text for premise in found)])
        cosines = (vectors[1:] @ vectors[0]).round(4).tolist()
        return sorted(zip(found, cosines, strict=True), key=lambda pair: -pair[1])[:count]

    def _read(self) -> None:
        for text, source in self._unread:
            self._index(read_document(text), source)
        self._unread.clear()

    def _index(self, document: Document, source: str) -> None:
        offset = len(self._premises)
        self._premises += [Premise(excerpt, source) for excerpt in document.excerpts]
        for key, numbers in document.index.items():
            self._holders[key] += [offset + number for number in numbers]

    def _shortlist(self, query: str) -> Iterator[int]:
        """The excerpts with most of the query's rare words, and then the latest. No two alike."""
        total = len(self._premises)
        weights = dict.fromkeys(range(max(total - SHORTLIST, 0), total), 0.0)
        for key in sorted(keys_in(query)):
            holders = self._holders.get(key, [])
            for number in holders[-_COMMON:]:
                weights[number] = weights.get(number, 0) + math.log(1 + total / len(holders))
        best = heapq.nlargest(4 * SHORTLIST, weights, key=lambda number: (weights[number], number))
        distinct = {self._premises[number].text: number for number in best}
        yield from list(distinct.values())[:SHORTLIST]
