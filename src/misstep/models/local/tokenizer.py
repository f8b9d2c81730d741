"""From a prompt to a local model's tokens, and from its tokens back to text.

A chat goes through the tokenizer's template, and the prefill is appended afterwards, so that no
template can trim it. Neither a message nor the prefill can write a special token, but for the
markers of thinking in the prefill. A model with no template reads `User:` and `Assistant:`
paragraphs, and its turn ends where it writes `User:`.

White space is split differently at the end of a text and before a word: for many tokenizers a blank
line is one token there and two here. So a prefill that ends in white space is tokenized as if a
word came next. Where the space would be part of that word, the first token has to begin with it.
"""

import json
from collections.abc import Sequence
from functools import cached_property, lru_cache
from random import Random

from misstep.core.errors import ModelError
from misstep.core.language import Completion, Ending, Prompt
from misstep.core.text.thinking import around_markers, dropped_ids
from misstep.core.trace import Message
from misstep.models.checkpoint import Checkpoint
from misstep.models.vocabulary import Vocabulary

_WORD = "A"
_REMEMBERED_PROMPTS = 256


class PromptEncoder:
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
        self.rendered = lru_cache(_REMEMBERED_PROMPTS)(self._rendered)
        self.encode = lru_cache(_REMEMBERED_PROMPTS)(self._encode)
        self.beginning_with = lru_cache(8)(self._beginning_with)

    def text(self, ids: Sequence[int], *, opening: bool = False) -> str:
        """With no special tokens but the markers of thinking.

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
            return self._templated(turns, reply=True)
        except Exception as error:  # a template may raise anything
            if [role for role, _ in turns[:2]] == ["system", "user"]:  # some have no system role
                return self._laid_out([("user", f"{turns[0][1]}\n\n{turns[1][1]}"), *turns[2:]])
            raise ModelError(
                f"model {self._checkpoint.name}: its chat template refuses the prompt: {error}"
            ) from error

    def _templated(self, turns: list[tuple[str, str]], *, reply: bool) -> str:
        chat = [{"role": role, "content": text} for role, text in turns]
        render = self._tokenizer.apply_chat_template
        return str(render(chat, tokenize=False, add_generation_prompt=reply))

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
            chat = self._templated([("user", _WORD), ("assistant", mark)], reply=False)
        closing = self._vocabulary.trusted(chat.partition(mark)[2].strip())[:1]
        return frozenset(self._backend.get_added_tokens_decoder().keys() & closing)


# One reply of a local model while it is written: its tokens, its chance, and when it ends.


_BROKEN = "\ufffd"
"""What a decoder writes for a part of a character."""


class Generation:
    def __init__(self, prompt: Prompt, wording: PromptEncoder, context: int) -> None:
        self.prompt, self.wording = prompt, wording
        ids, self._owed = wording.encode(tuple(prompt.messages), prompt.prefill)
        self.ids = list(ids)
        """The prompt and then the reply."""
        self._start = len(ids)
        self.longest = min(len(ids) + prompt.max_tokens, context)
        self.prompt_tokens = 0
        self.top_tokens: dict[str, float] | None = None
        self._random = Random(str(prompt.seed))  # as a number, a seed would lose its sign
        self.chance = self._random.random()
        """Decides the next token. One number for each token, the same on every device."""
        self._stops = [stop for stop in prompt.stop if stop]
        self._watched = [*self._stops, *filter(None, [wording.next_turn])]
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
        self.chance = self._random.random()
        if token in self.wording.end_ids:
            self._text, self.ending = self._decoded(self.ids[self._start : -1]), Ending.END
            return
        if self._may_have_stopped():
            self._end_at_stop()
        if self.ending is None:
            self._end_if_full()

    def completion(self) -> Completion:
        if self.ending is None:
            raise LookupError("a reply was read before it ended")
        return Completion(
            text=self._text,
            ending=self.ending,
            tokens=self.written,
            prompt_tokens=self.prompt_tokens,
            top_tokens=self.top_tokens,
        )

    def _may_have_stopped(self) -> bool:
        """Reads only the last tokens, or a reply would cost the square of its length."""
        if self.written <= self._window:
            return True
        if not self._window:
            return False
        tail = self.wording.text(self.ids[-self._window :])
        return _BROKEN in tail or any(stop in tail for stop in self._watched)

    def _end_at_stop(self) -> None:
        text = self._decoded(self.ids[self._start :])
        found = [(text.index(stop), Ending.STOP) for stop in self._stops if stop in text]
        if (turn := self.wording.next_turn) is not None:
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
        return self.wording.text(ids, opening=not self.prompt.prefill).removeprefix(self._owed)
