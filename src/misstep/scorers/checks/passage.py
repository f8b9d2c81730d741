"""A step as the checks see it: its statements, and the wording around each."""

import re

from misstep.core.maths.nodes import Statement
from misstep.core.maths.reader import read_statements

_MAX_CONTEXT_LENGTH = 240
_SENTENCE_END = re.compile(r"[.?] ")
_PLACEHOLDER = re.compile(r"[⟨⟪](\d+)[⟩⟫]")


class Passage:
    """`wording` is the step in lower case, one space between tokens, with a placeholder for each
    statement: `⟨3⟩` if statement 3 is a lone expression, and `⟪3⟫` if it has a relation.
    """

    def __init__(self, text: str, functions: set[str]) -> None:
        self.text = text
        self.statements: list[Statement] = []
        self._places: list[tuple[int, int]] = []
        self._offsets: dict[int, int] = {}
        pieces: list[str] = []
        length = 0
        for item in read_statements(text, functions):
            if isinstance(item, Statement):
                index = len(self.statements)
                piece = f"⟪{index}⟫ " if item.relations else f"⟨{index}⟩ "
                self.statements.append(item)
                self._places.append((length, length + len(piece)))
            elif item.text and not (item.text == "\n" and pieces[-1:] == ["\n "]):
                piece = item.text.lower().replace("’", "'") + " "
            else:
                continue
            self._offsets[length] = item.start
            self._offsets[length + len(piece) - 1] = item.end
            pieces.append(piece)
            length += len(piece)
        self.wording = "".join(pieces)

    def span(self, start: int, end: int) -> tuple[int, int]:
        """Where the tokens at `wording[start:end]` stand in the text."""
        end -= self.wording[end - 1] == " "
        return self._offsets.get(start, 0), self._offsets.get(end, len(self.text))

    def before(self, index: int) -> str:
        """The wording that leads up to a statement."""
        return self.wording_before(self._places[index][0])

    def wording_before(self, place: int) -> str:
        return self.wording[max(place - _MAX_CONTEXT_LENGTH, 0) : place]

    def after(self, index: int) -> str:
        end = self._places[index][1]
        return self.wording[end : end + _MAX_CONTEXT_LENGTH]

    def place(self, index: int) -> int:
        return self._places[index][0]

    def between(self, earlier: int | None, later: int | None) -> str:
        """The wording between two statements; None stands for the start or the end of the step."""
        start = 0 if earlier is None else self._places[earlier][1]
        end = len(self.wording) if later is None else self._places[later][0]
        return self.wording[max(start, end - 3 * _MAX_CONTEXT_LENGTH) : end]

    def mentioned(self, wording: str) -> list[Statement]:
        return [self.statements[int(index)] for index in _PLACEHOLDER.findall(wording)]


def last_sentence(wording: str) -> str:
    return _SENTENCE_END.split(wording)[-1]


def first_sentence(wording: str) -> str:
    return _SENTENCE_END.split(wording)[0]
