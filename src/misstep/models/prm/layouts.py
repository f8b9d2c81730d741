"""From a trace to token ids, for every way in which reward models lay out their input.

Positions are known by construction: no layout searches the tokens for a marker, which a step
could write. What the policy did not write stands before the step that it led to, so every score is
read at the end of the policy's own words. Nothing here imports torch.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import ClassVar

from misstep.core import Step, Trace, UsageError
from misstep.models.tokenizer import Vocabulary
from misstep.models.transcript import StepText, opening_of, turns_of

CHARS_PER_TOKEN = 32
"""A text with more characters than this for each token of the context is not even tokenized."""
MAX_CHARS = 4_000_000
QWEN_SYSTEM = "Please reason step by step, and put your final answer within \\boxed{}."
_Tokens = tuple[list[int], list[int]]
"""The tokens of the two parts of a `StepText`."""
_NUMBERED = re.compile(r"\s*Step \d+:")


@dataclass(frozen=True, slots=True)
class Encoded:
    """One input to a model."""

    ids: tuple[int, ...]
    positions: tuple[int, ...]
    """The tokens whose hidden states give the scores: one a step, if the layout marks steps."""
    starts: tuple[int, ...] = ()
    """Where the tokens that end at each position start. An implicit PRM sums over them."""
    segments: tuple[int, ...] = ()
    """The token type ids of a pair of texts."""
    given: tuple[range, ...] = ()
    """Tokens between the steps that the policy did not write. An implicit PRM leaves them out."""

    def first(self, count: int) -> "Encoded":
        """The input for the first `count` steps alone."""
        end = self.positions[count - 1] + 1 if count else 0
        given = tuple(span for span in self.given if span.start < end)
        return Encoded(self.ids[:end], self.positions[:count], self.starts[:count], given=given)

    def written(self) -> list[int]:
        """The indices of the steps' own tokens. Nothing predicts the very first token."""
        given = {index for span in self.given for index in span}
        return [i for i in range(max(self.starts[0], 1), self.positions[-1] + 1) if i not in given]


class Layout:
    """One way to turn a trace into a reward model's input."""

    default_separator: ClassVar[str] = "\n"
    marks_steps: ClassVar[bool] = True
    """Whether there is a position for each step, and a prefix's ids are a prefix of the ids.
    Otherwise there is one position, for the whole trace."""

    def __init__(self, vocabulary: Vocabulary, separator: str, system: str | None = None) -> None:
        self.vocabulary, self.separator, self.system = vocabulary, separator, system
        self._prepare()

    def encode(self, trace: Trace) -> Encoded:
        """The input for the whole trace, however long it is."""
        raise NotImplementedError

    def fit(self, trace: Trace, max_tokens: int) -> Encoded:
        """The leading steps that fit; all or nothing if the layout marks no steps.

        What is left out shows in the number of positions.
        """
        lengths = (len(given) + len(written) + 1 for given, written in turns_of(trace))
        sizes = list(accumulate(lengths, initial=len(opening_of(trace))))
        count = bisect_right(sizes, min(max_tokens * CHARS_PER_TOKEN, MAX_CHARS)) - 1
        if self.marks_steps and count > 0:
            encoded = self.encode(replace(trace, steps=trace.steps[: min(count, max_tokens)]))
            return encoded.first(bisect_left(encoded.positions, max_tokens))
        if count == len(trace.steps) > 0 and len((whole := self.encode(trace)).ids) <= max_tokens:
            return whole
        return Encoded((), ())

    def check(self) -> Encoded:
        """Encode a small trace, so that an unsuitable tokenizer or template fails at once."""
        return self.encode(Trace("a", (Step("b"), Step("c"))))

    def _prepare(self) -> None:
        """Tokenize what is the same for every trace."""

    def _opening(self) -> list[int]:
        bos = self.vocabulary.tokenizer.bos_token_id
        return [] if bos is None else [bos]

    def _asking(self, trace: Trace, system: str | None) -> list[tuple[str, str]]:
        turns = [("system", system)] if system else []
        return [*turns, ("user", self.vocabulary.escaped(opening_of(trace)))]

    def _tokenized(self, trace: Trace, end: list[int], blank: Sequence[int] = ()) -> list[_Tokens]:
        plain = self.vocabulary.plain
        return [
            (plain(given) if given else [], plain(written) + end or list(blank))
            for given, written in turns_of(trace)
        ]


def _strung(opening: list[int], steps: Iterable[_Tokens]) -> Encoded:
    """Steps that were tokenized alone, each read at its last token."""
    ids, positions, starts, given = list(opening), [], [], []
    for before, step in steps:
        if before:
            given.append(range(len(ids), len(ids) + len(before)))
            ids += before
        starts.append(len(ids))
        ids += step
        positions.append(len(ids) - 1)
    return Encoded(tuple(ids), tuple(positions), tuple(starts), given=tuple(given))


def _marked(ids: list[int], positions: list[int], steps: int) -> Encoded:
    if len(positions) != steps:
        raise UsageError(f"the chat template kept {len(positions)} of {steps} steps")
    return Encoded(tuple(ids), tuple(positions)).first(steps)


def _numbered(trace: Trace) -> list[StepText]:
    return [
        StepText(given, written if _NUMBERED.match(written) else f"Step {number}: {written}")
        for number, (given, written) in enumerate(turns_of(trace), 1)
    ]


def _texts(trace: Trace) -> list[str]:
    return [given + written for given, written in turns_of(trace)]


class MisstepLayout(Layout):
    """BOS or `[CLS]`, the problem and each step, each followed by the separator."""

    def _prepare(self) -> None:
        tokenizer = self.vocabulary.tokenizer
        self._start = self._opening() or [i for i in [tokenizer.cls_token_id] if i is not None]
        # BERT's tokenizer drops white space, so there the separator is [SEP].
        spare = [i for i in (tokenizer.sep_token_id, tokenizer.eos_token_id) if i is not None]
        # Any token serves, as positions are known. Padding may have an embedding that cannot learn.
        spare.append(tokenizer.unk_token_id or 0)
        self._end = self.vocabulary.trusted(self.separator) or spare[:1]

    def encode(self, trace: Trace) -> Encoded:
        opening = self._start + self.vocabulary.plain(opening_of(trace)) + self._end
        return _strung(opening, self._tokenized(trace, self._end))


class TrlLayout(Layout):
    """As TRL's PRM trainer had it: nothing stands between the problem and the first step."""

    def _prepare(self) -> None:
        self._end = self.vocabulary.trusted(self.separator)

    def encode(self, trace: Trace) -> Encoded:
        # If the tokenizer drops the separator, an empty step still needs a token of its own.
        spare = [self.vocabulary.tokenizer.sep_token_id or 0]
        opening = self._opening() + self.vocabulary.plain(opening_of(trace))
        return _strung(opening, self._tokenized(trace, self._end, spare))


class SkyworkLayout(Layout):
    """The BOS string, the problem and a newline in one piece; then each step and the newline."""

    def _prepare(self) -> None:
        self._end = self.vocabulary.trusted(self.separator)[-1:]
        if not self._end:
            raise UsageError(f"the separator {self.separator!r} gives no tokens; choose another")

    def encode(self, trace: Trace) -> Encoded:
        words = self.vocabulary
        bos = words.tokenizer.bos_token or ""
        opening, _ = words.joined(f"{bos}{words.escaped(opening_of(trace))}\n")
        return _strung(opening, self._tokenized(trace, self._end))


class ShepherdLayout(Layout):
    """The problem, a space, then lines of `Step k: text ки`."""

    default_separator = "ки"

    def _prepare(self) -> None:
        # The tag is another token without its space, or if a step's own spaces run into it.
        self._anchor = self.vocabulary.plain("a")
        self._tag = self.vocabulary.trusted(f"a {self.separator}")[len(self._anchor) :]
        if not self.separator.strip() or not self._tag:
            raise UsageError(f"the separator {self.separator!r} cannot serve as a step tag")

    def encode(self, trace: Trace) -> Encoded:
        plain, turns = self.vocabulary.plain, _numbered(trace)
        steps: list[_Tokens] = [([], plain(f"{opening_of(trace)} {t.written}")) for t in turns[:1]]
        for given, written in turns[1:]:
            steps.append((self._line(given[:-1]) if given else [], self._line(written)))
        return _strung(self._opening(), ((given, step + self._tag) for given, step in steps))

    def _line(self, text: str) -> list[int]:
        """A line's tokens. It follows an anchor, or SentencePiece would put a space before it."""
        return self.vocabulary.plain(f"a\n{text}")[len(self._anchor) :]


class QwenLayout(Layout):
    """A chat in whose reply a special token follows each step."""

    default_separator = "<extra_0>"

    def _prepare(self) -> None:
        if self.separator not in self.vocabulary.tokenizer.get_added_vocab():
            raise UsageError(f"the step tag {self.separator} is not a token of this tokenizer")

    def encode(self, trace: Trace) -> Encoded:
        words = self.vocabulary
        reply = "".join(words.escaped(text) + self.separator + words.mark for text in _texts(trace))
        asking = self._asking(trace, QWEN_SYSTEM if self.system is None else self.system)
        return _marked(*words.chat([*asking, ("assistant", reply)]), len(trace.steps))


class RlhflowLayout(Layout):
    """A chat in which each step is a user's turn, answered by `+`, and read just before that."""

    def encode(self, trace: Trace) -> Encoded:
        words = self.vocabulary
        turns = [("system", self.system)] if self.system else []
        for i, step in enumerate(_texts(trace)):
            text = step if i else f"{opening_of(trace)} {step}"
            turns += [("user", words.escaped(text)), ("assistant", f"+{words.mark}")]
        ids, replies = words.chat(turns) if trace.steps else ([], [])
        return _marked(ids, [reply - 1 for reply in replies], len(trace.steps))


class EurusLayout(Layout):
    """A chat whose reply is `Step k: text` joined by blank lines, up to the last step's end.

    A full stop and a blank line can be one token, so a step's last token depends on whether another
    step follows. Each prefix is therefore an input of its own; they share all other tokens.
    """

    default_separator = "\n\n"
    marks_steps = False

    def encode(self, trace: Trace) -> Encoded:
        words, mark, turns = self.vocabulary, self.vocabulary.mark, _numbered(trace)
        lines = (f"{mark}{given}{mark}{text}" if given else text for given, text in turns)
        reply = mark + words.escaped(self.separator.join(lines)) + mark
        ids, marks = words.chat([*self._asking(trace, self.system), ("assistant", reply)])
        count = 2 + 2 * sum(bool(turn.given) for turn in turns)
        before, *edges, last = _marked(ids, marks, count).positions
        given = tuple(range(a + 1, b + 1) for a, b in zip(edges[::2], edges[1::2], strict=True))
        return Encoded(tuple(ids[: last + 1]), (last,), (before + 1,), given=given)


class ChatLayout(Layout):
    """An outcome model's chat: the problem, and the steps as one reply. Read at the last token."""

    marks_steps = False

    def encode(self, trace: Trace) -> Encoded:
        reply = self.vocabulary.escaped(self.separator.join(_texts(trace)))
        ids, _ = self.vocabulary.chat([*self._asking(trace, self.system), ("assistant", reply)])
        return Encoded(tuple(ids), (len(ids) - 1,))


class PlainTextLayout(Layout):
    """The problem and the steps as one text, for an outcome model with no chat template."""

    marks_steps = False

    def encode(self, trace: Trace) -> Encoded:
        text = self.separator.join([opening_of(trace), *_texts(trace)])
        ids, _ = self.vocabulary.framed(text)
        return Encoded(tuple(ids), (len(ids) - 1,))


class PairLayout(Layout):
    """An encoder's pair of texts, such as `[CLS] problem [SEP] steps [SEP]`."""

    marks_steps = False

    def encode(self, trace: Trace) -> Encoded:
        solution = self.separator.join(_texts(trace))
        ids, segments = self.vocabulary.framed(opening_of(trace), solution)
        return Encoded(tuple(ids), (len(ids) - 1,), segments=tuple(segments))


LAYOUTS: dict[str, type[Layout]] = {
    "misstep": MisstepLayout,
    "trl": TrlLayout,
    "qwen": QwenLayout,
    "skywork": SkyworkLayout,
    "math-shepherd": ShepherdLayout,
    "rlhflow": RlhflowLayout,
    "eurus": EurusLayout,
    "chat": ChatLayout,
    "text": PlainTextLayout,
    "pair": PairLayout,
}
