"""Changes that keep enough structure to get past a tokenizer or a JSON parser."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from random import Random
from typing import Any

from targets.material import to_bytes, to_text

_TOKEN = re.compile(r"\\?[A-Za-z]+|\d+(?:\.\d+)?|.", re.DOTALL)
NUMBERS = (
    *("0", "1", "2", "-1", "0.0", "0.5", "00", "1e308", "1e999", "1e-999", "²", "٣", "½", "①"),
    *("10^{400}", "10^{-400}", "9^9^9", "170!", "1,000", "0." + "0" * 400 + "1", "9" * 400),
    *("9" * 4_400, "10^{5000}", "10^{-5000}"),  # more digits than Python converts
)
_ODD = "\x00\x1c\r\n\t\x85\xa0\u200b\u202e\u2028\ufeffß"
_TWINS = str.maketrans("iIsk", "ıİſ\u212a")
"""`re.IGNORECASE` takes each for the plain letter, and `str.lower` does not."""
_VALUES = (
    *(None, True, False, 0, 1, -1, 2, 0.5, 1e308, 10**30, 10**400, float("nan")),
    *("", " ", "0", "[]", "{}", "\ud800", "²", "9" * 4_400),
    *([], {}, [[]], [{}], [None], [""], [0], {"0": "a"}),
    *("1e999999999", "-1e-999999", "[" * 600 + "]" * 600, '{"a":' * 600 + "1" + "}" * 600),
    json.loads("[" * 90 + "]" * 90),
)


class TextMutator:
    def __init__(self, words: Sequence[str], donors: Sequence[str]) -> None:
        self.words, self._donors = words, donors

    def mutate(self, data: bytes, chance: Random) -> bytes:
        return to_bytes(self.changed(to_text(data), chance))

    def changed(self, text: str, chance: Random) -> str:
        tokens = _TOKEN.findall(text) or [""]
        at = chance.randrange(len(tokens))
        span = slice(at, at + chance.choice((1, 1, 2, 3, 5, 10)))
        match chance.randrange(10):
            case 0:
                tokens[at] = chance.choice(self.words)
            case 1:
                tokens.insert(at, chance.choice(("{}", " {} ")).format(chance.choice(self.words)))
            case 2:
                del tokens[span]
            case 3:
                tokens[span] *= chance.choice((2, 2, 2, 3, 3, 30, 300))
            case 4:
                numbers = [i for i, token in enumerate(tokens) if token[:1].isdigit()]
                at, number = chance.choice(numbers or [at]), chance.choice(NUMBERS)
                if chance.random() < 0.5:  # some checks need a number to come up again
                    return "".join(number if token == tokens[at] else token for token in tokens)
                tokens[at] = number
            case 5:
                tokens.insert(at, chance.choice(_ODD))
            case 6:
                tokens[at] = chance.choice(tokens)
            case 7:
                tokens.insert(chance.choice((at, len(tokens))), chance.choice(self._donors))
            case 8:
                tokens[at] = tokens[at].translate(_TWINS)
            case _:
                donor = _TOKEN.findall(chance.choice(self._donors))
                start = chance.randrange(len(donor))
                tokens[span] = donor[start : start + chance.randint(1, 12)]
        return "".join(tokens)


class JsonMutator:
    """Changes one value in one line of JSON, also inside a string that holds JSON."""

    def __init__(self, text: TextMutator, donors: Sequence[Any]) -> None:
        self._text = text
        self._members = [(key, holder[key]) for holder, key in _places(list(donors))]

    def mutate(self, data: bytes, chance: Random) -> bytes:
        lines = to_text(data).split("\n")
        if len(lines) > 1 and chance.random() < 0.8:
            at = chance.choice([i for i, line in enumerate(lines) if line[:1] in "{["] or [0])
            with suppress(ValueError, RecursionError):
                lines[at] = self._changed(lines[at], chance)
                return to_bytes("\n".join(lines))
        return self._text.mutate(data, chance)

    def _changed(self, text: str, chance: Random) -> str:
        root = [json.loads(text)]
        holder, key = chance.choice(list(_places(root))[1:] or [(root, 0)])
        value, (other_key, other) = holder[key], chance.choice(self._members)
        move = chance.randrange(9)
        if move < 2 and isinstance(value, str):
            try:
                holder[key] = self._changed(value, chance)
            except ValueError:
                holder[key] = self._text.changed(value, chance)
        elif move < 4:
            holder[key] = chance.choice(_VALUES)
        elif move == 4:
            alike = [item for name, item in self._members if name == key]
            holder[key] = chance.choice([chance.choice(alike or [other]), other])
        elif move == 5:
            holder[key] = chance.choice([[value], {other_key: value}, json.dumps(value)])
        elif move == 6 and holder is not root:
            del holder[key]
        elif isinstance(holder, list):
            holder.insert(chance.randint(0, len(holder)), chance.choice([value, other]))
        elif move == 7:
            holder[other_key] = other
        else:
            item = chance.choice([value, other, chance.choice(_VALUES)])
            holder[chance.choice(self._text.words)] = item
        return json.dumps(root[0])


def _places(holder: Any) -> Iterator[tuple[Any, Any]]:
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])
