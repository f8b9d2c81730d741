"""Between text and a local model's tokens, in such a way that no user can write a special one."""

import json
import re
import secrets
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property, lru_cache
from itertools import accumulate
from random import Random
from typing import Any

from misstep.core import Completion, Ending, Message, ModelError, Prompt, UsageError
from misstep.core.text import around_markers, dropped_ids
from misstep.models.checkpoint import Checkpoint

_SURROGATE = re.compile("[\ud800-\udfff]")

# In search the same problem and steps come again and again.
_MAX_CACHED_TEXTS, _MAX_CACHED_CHARS = 1024, 2000
_WORD = "A"
_MAX_CACHED_PROMPTS = 256
_BROKEN = "\ufffd"
"""What a decoder writes for a part of a character."""


class Vocabulary:
    """A tokenizer with which a template may write special tokens and a user may not.

    A private copy of the tokenizer reads special tokens as plain text, and knows each under an
    alias that nobody can guess. A template's tokens are swapped for their aliases, so that a whole
    chat is still tokenized in one piece, exactly as the stock tokenizer would. The copy never pads
    or truncates, and is never changed, so threads can share it.
    """

    def __init__(self, tokenizer: Any, *, tag: str = "") -> None:
        """If `tag` is an added token, it counts as special even if it was not saved as such."""
        from tokenizers import AddedToken, Tokenizer

        if not hasattr(tokenizer, "backend_tokenizer"):
            raise UsageError(f"{type(tokenizer).__name__} is not supported: it has no fast form")
        self.tokenizer = tokenizer
        self._backend = backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        backend.no_padding()
        backend.no_truncation()
        self._secret = secrets.token_hex(12)
        self.mark = f"<{self._secret}>"
        """Put this in a chat to learn which token comes last before it."""
        self._special: dict[str, int] = {}
        self._aliases: dict[str, str] = {}
        hidden, aliases = [], []
        for id_, token in sorted(backend.get_added_tokens_decoder().items()):
            if token.special or (token.content == tag and tag.strip()):
                self._special[token.content] = id_
                self._aliases[token.content] = alias = f"<{self._secret}a{id_}>"
                flags = {key: getattr(token, key) for key in ("lstrip", "rstrip", "normalized")}
                hidden.append(AddedToken(token.content, special=True, **flags))
                aliases.append(AddedToken(alias, special=False, **flags))
        backend.add_special_tokens(hidden)
        backend.add_tokens(aliases)
        backend.encode_special_tokens = True
        self._real = {backend.token_to_id(self._aliases[t]): i for t, i in self._special.items()}
        self._spelling = {id_: token for token, id_ in self._special.items()}
        self._forbidden = self._spelling.keys() - {tokenizer.unk_token_id}
        longest_first = sorted(self._special, key=len, reverse=True)
        self._any_special = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        self._any_escaped = re.compile(f"<{self._secret}e(\\d+)>")
        self._cached = lru_cache(_MAX_CACHED_TEXTS)(self._tokenize)

    def plain(self, text: str) -> list[int]:
        """The ids of a user's text, in which the spelling of a special token is only text."""
        tokenize = self._cached if len(text) <= _MAX_CACHED_CHARS else self._tokenize
        return list(tokenize(text))

    def trusted(self, text: str) -> list[int]:
        """The ids of a layout's own text, which may name special tokens."""
        return self.plain(self._aliased(text))

    def framed(self, first: str, second: str | None = None) -> tuple[list[int], list[int]]:
        """One text or a pair inside the tokenizer's own frame, such as `[CLS]` and `[SEP]`.

        Gives the ids, and the segment that each is in.
        """
        pair = None if second is None else _SURROGATE.sub("\ufffd", second)
        encoding = self._backend.encode(_SURROGATE.sub("\ufffd", first), pair)
        return self._ids(encoding), encoding.type_ids

    def escaped(self, text: str) -> str:
        """A user's text, made safe to put in `chat` or `joined`."""
        return self._any_special.sub(lambda m: f"<{self._secret}e{self._special[m[0]]}>", text)

    def chat(self, turns: Sequence[tuple[str, str]]) -> tuple[list[int], list[int]]:
        """`joined` for turns of a role and a text, put through the chat template."""
        if not self.tokenizer.chat_template:
            raise UsageError("this layout needs a chat template, and the tokenizer has none")
        messages = [{"role": role, "content": text} for role, text in turns]
        return self.joined(self.tokenizer.apply_chat_template(messages, tokenize=False))

    def joined(self, text: str) -> tuple[list[int], list[int]]:
        """The ids of a text, and for each mark in it the index of the last token before it."""
        pieces = [
            self._any_escaped.sub(lambda m: self._spelling[int(m[1])], self._aliased(piece))
            for piece in text.split(self.mark)
        ]
        encoding = self._encode("".join(pieces))
        starts = [start for start, _ in encoding.offsets]
        marks = accumulate(map(len, pieces[:-1]))
        return self._ids(encoding), [bisect_left(starts, mark) - 1 for mark in marks]

    def _tokenize(self, text: str) -> list[int]:
        return self._ids(self._encode(text))

    def _aliased(self, text: str) -> str:
        return self._any_special.sub(lambda match: self._aliases[match[0]], text)

    def _encode(self, text: str) -> Any:
        return self._backend.encode(_SURROGATE.sub("\ufffd", text), add_special_tokens=False)

    def _ids(self, encoding: Any) -> list[int]:
        ids: list[int] = encoding.ids
        if not self._forbidden.isdisjoint(ids):
            # Word-level and unigram vocabularies can reach a special token from its spelling.
            framing = encoding.special_tokens_mask
            ids = [
                self._stand_in(id_) if id_ in self._forbidden and not framed else id_
                for id_, framed in zip(ids, framing, strict=True)
            ]
        return [self._real.get(id_, id_) for id_ in ids]

    def _stand_in(self, id_: int) -> int:
        unknown: int | None = self.tokenizer.unk_token_id
        return self._encode(self._spelling[id_][0]).ids[-1] if unknown is None else unknown


class PromptEncoder:
    """Turns a prompt into a local model's tokens, and its tokens back into text.

    A chat goes through the tokenizer's template, and the prefill is appended afterwards, so that no
    template can trim it. Neither a message nor the prefill can write a special token, but for the
    markers of thinking in the prefill. A model with no template reads `User:` and `Assistant:`
    paragraphs, and its turn ends where it writes `User:`.

    For many tokenizers a blank line is one token at the end of a text and two before a word. So a
    prefill that ends in white space is tokenized as if a word came next. Where the space would be
    part of that word, the first new token has to begin with it.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint, self._tokenizer = checkpoint, checkpoint.tokenizer
        self._vocabulary = Vocabulary(self._tokenizer)
        self._backend = self._tokenizer.backend_tokenizer
        self._dropped = dropped_ids(self._tokenizer)
        added = self._backend.get_added_tokens_decoder().items()
        self._kept = {token.content for id_, token in added if id_ not in self._dropped}
        # Decoders drop the space before a text's first word, so tokens are read after this one.
        self._anchor = self._vocabulary.plain(_WORD)[-1:]
        self._anchor_length = len(self._backend.decode(self._anchor))
        self.next_turn = None if self._tokenizer.chat_template else "\nUser:"
        """The text that ends a turn, if no token does."""
        self.end_ids = self._stated_ends() | self._template_ends()
        self.rendered = lru_cache(_MAX_CACHED_PROMPTS)(self._rendered)
        self.encode = lru_cache(_MAX_CACHED_PROMPTS)(self._encode)
        self.beginning_with = lru_cache(8)(self._beginning_with)

    def text(self, ids: Sequence[int], *, opening: bool = False) -> str:
        """The text of `ids`, with no special tokens but the markers of thinking.

        Only an `opening` loses SentencePiece's leading space.
        """
        shown = [id_ for id_ in ids if id_ not in self._dropped]
        anchor, length = ([], 0) if opening else (self._anchor, self._anchor_length)
        return str(self._backend.decode([*anchor, *shown], skip_special_tokens=False))[length:]

    def spelling(self, token: int) -> str:
        text: str = self._backend.decode([*self._anchor, token], skip_special_tokens=False)
        return text[self._anchor_length :]

    def _encode(self, messages: tuple[Message, ...], prefill: str) -> tuple[tuple[int, ...], str]:
        """The tokens, and the end of the prefill that is left for the next token to write."""
        vocabulary = self._vocabulary
        text = self.rendered(messages) + around_markers(prefill, self._kept, vocabulary.escaped)
        if prefill[-1:].isspace():
            *ids, last = vocabulary.joined(text + _WORD)[0]
            owed, word, _ = self.text([last]).rpartition(_WORD)
            if word and (not owed or (owed.isspace() and prefill.endswith(owed))):
                return tuple(ids), owed
        return tuple(vocabulary.joined(text)[0]), ""

    def _rendered(self, messages: tuple[Message, ...]) -> str:
        escaped = self._vocabulary.escaped
        return self._laid_out([(escaped(m.role), escaped(m.text)) for m in messages])

    def _laid_out(self, turns: list[tuple[str, str]]) -> str:
        if self.next_turn is not None:
            paragraphs = "".join(f"{role.capitalize()}:\n{text}\n\n" for role, text in turns)
            return f"{self._opening}{paragraphs}Assistant:\n"
        try:
            return self._templated(turns, open_turn=True)
        except Exception as error:  # a template may raise anything
            if [role for role, _ in turns[:2]] == ["system", "user"]:  # some have no system role
                return self._laid_out([("user", f"{turns[0][1]}\n\n{turns[1][1]}"), *turns[2:]])
            raise ModelError(
                f"model {self._checkpoint.name}: its chat template refuses the prompt: {error}"
            ) from error

    def _templated(self, turns: list[tuple[str, str]], *, open_turn: bool) -> str:
        chat = [{"role": role, "content": text} for role, text in turns]
        render = self._tokenizer.apply_chat_template
        return str(render(chat, tokenize=False, add_generation_prompt=open_turn))

    @cached_property
    def _opening(self) -> str:
        adds_bos = self._vocabulary.framed(_WORD)[0][:1] == [self._tokenizer.bos_token_id]
        return str(self._tokenizer.bos_token) if adds_bos else ""

    def _beginning_with(self, text: str) -> list[int]:
        pairs = [[*self._anchor, token] for token in range(self._backend.get_vocab_size())]
        texts = enumerate(self._backend.decode_batch(pairs))
        return [token for token, whole in texts if whole.startswith(text, self._anchor_length)]

    def _stated_ends(self) -> frozenset[int]:
        config = self._checkpoint.config.get_text_config()
        stated = [self._tokenizer.eos_token_id, getattr(config, "eos_token_id", None)]
        if (file := self._checkpoint.folder / "generation_config.json").is_file():
            with self._checkpoint.reading(file.name):
                stated.append(json.loads(file.read_bytes()).get("eos_token_id"))
        listed = (one if isinstance(one, list | tuple) else [one] for one in stated)
        return frozenset(token for one in listed for token in one if isinstance(token, int))

    def _template_ends(self) -> frozenset[int]:
        """The added token that closes the model's turn, which many configs leave out."""
        if self.next_turn is not None:
            return frozenset()
        mark = self._vocabulary.mark
        with self._checkpoint.reading("its chat template"):
            chat = self._templated([("user", _WORD), ("assistant", mark)], open_turn=False)
        closing = self._vocabulary.trusted(chat.partition(mark)[2].strip())[:1]
        return frozenset(self._backend.get_added_tokens_decoder().keys() & closing)


class Generation:
    """One completion while it is being written: its tokens, its rng, and when it ends."""

    def __init__(self, prompt: Prompt, encoder: PromptEncoder, context: int) -> None:
        self.prompt, self.encoder = prompt, encoder
        ids, self._owed = encoder.encode(tuple(prompt.messages), prompt.prefill)
        self.ids = list(ids)
        """The prompt and then the completion."""
        self._start = len(ids)
        self.longest = min(len(ids) + prompt.max_tokens, context)
        self.prompt_tokens = 0
        self.top_tokens: dict[str, float] | None = None
        self._rng = Random(str(prompt.seed))  # as a number, a seed would lose its sign
        self.uniform = self._rng.random()
        """The random number that picks the next token. It is the same on every device."""
        self._stops = [stop for stop in prompt.stop if stop]
        self._watched = [*self._stops, *filter(None, [encoder.next_turn])]
        self._window = max((len(s.encode(errors="replace")) for s in self._watched), default=0)
        self._text = ""
        self.ending: Ending | None = None
        self._end_if_full()

    @property
    def written(self) -> int:
        return len(self.ids) - self._start

    @property
    def owed(self) -> str:
        """What the next token must begin with: the prefill's last space, if it was held back."""
        return "" if self.written else self._owed

    def add(self, token: int) -> None:
        self.ids.append(token)
        self.uniform = self._rng.random()
        if token in self.encoder.end_ids:
            self._text, self.ending = self._decoded(self.ids[self._start : -1]), Ending.END
            return
        if self._may_have_stopped():
            self._end_at_stop()
        if self.ending is None:
            self._end_if_full()

    def completion(self) -> Completion:
        if self.ending is None:
            raise LookupError("a completion was read before it ended")
        return Completion(
            text=self._text,
            ending=self.ending,
            tokens=self.written,
            prompt_tokens=self.prompt_tokens,
            top_tokens=self.top_tokens,
        )

    def _may_have_stopped(self) -> bool:
        """Whether the last tokens may hold a stop string. Reading all would be quadratic."""
        if self.written <= self._window:
            return True
        if not self._window:
            return False
        tail = self.encoder.text(self.ids[-self._window :])
        return _BROKEN in tail or any(stop in tail for stop in self._watched)

    def _end_at_stop(self) -> None:
        text = self._decoded(self.ids[self._start :])
        found = [(text.index(stop), Ending.STOP) for stop in self._stops if stop in text]
        if (turn := self.encoder.next_turn) is not None:
            before = self.prompt.prefill[-1:] or "\n"
            if (index := (before + text).find(turn)) >= 0:
                found.append((len(text[: max(index - 1, 0)].rstrip("\n")), Ending.END))
        if found:
            index, self.ending = min(found)
            self._text = text[:index]

    def _end_if_full(self) -> None:
        if len(self.ids) >= self.longest:
            asked = self._start + self.prompt.max_tokens
            self.ending = Ending.LENGTH if self.longest == asked else Ending.OVERFLOW
            self._text = self._decoded(self.ids[self._start :]).rstrip(_BROKEN)

    def _decoded(self, ids: list[int]) -> str:
        return self.encoder.text(ids, opening=not self.prompt.prefill).removeprefix(self._owed)
