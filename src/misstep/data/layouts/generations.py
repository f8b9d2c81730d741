"""What a harness's row holds: a prompt, the completions to it, and what it graded them against."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from misstep.core import Message, Step, Tool
from misstep.core.text import markers, opens_thinking, reply_of_steps
from misstep.data.layouts import chat
from misstep.data.layouts.agents.tools import prompted_tools
from misstep.data.layouts.chat import rendered_turns
from misstep.data.layouts.references import is_worked, to_reference
from misstep.data.layouts.row import LayoutError, Row, Solution
from misstep.data.records import Roles
from misstep.data.values import decode_cell

Path = tuple[str | int, ...]
"""A column, and the keys and indices that lead into it."""

_LABEL = re.compile(r"(?:\A|(?<=\n))(?:Question|Problem|Q):\s*+\Z")
_OPENING_LABEL = re.compile(r"\A(?:Question|Problem|Q):\s*+")
_CUE = re.compile(
    r"\n(?:(?i:(?:step-by-step )?answer|solution)|A):(?: Let's think step by step\.)?\Z"
)
_STATED = re.compile(r"\banswer(?: is\b:?|:) *+([^\n]++)\Z", re.IGNORECASE)
_MAX_END_CHARS = 200


@dataclass(frozen=True, slots=True)
class LoggedPrompt:
    """What a harness gave the model."""

    problem: str = ""
    context: tuple[Message, ...] = ()
    opens_thinking: bool = False
    tools: tuple[Tool, ...] | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Generations:
    """One row of a harness's log."""

    roles: Roles
    column: str
    """The column that holds the completions."""
    completions: Sequence[Any]
    """Each a text, or a list of messages."""
    lists: tuple[Path, ...] = ()
    """The lists that have an item for each completion."""
    prompt: LoggedPrompt = LoggedPrompt()
    answers: Sequence[str] = ()
    """Any of these is right."""
    answer_columns: tuple[str, ...] = ()
    """They are not read again as plain references where they gave none."""
    gold: str | None = None
    """The data set's own solution."""

    def around(self, solution: Solution) -> Solution:
        """The `solution` of one completion, with what the row says of it."""
        return replace(
            solution,
            layout=self.roles.layout,
            columns=(self.column, *self.answer_columns),
            problem=self.prompt.problem if self.roles.problem else None,
            context=self.prompt.context or solution.context,
            answer=self._answer_for(solution.steps),
            gold=self.gold,
            listed=False,
        )

    def _answer_for(self, steps: Sequence[Step]) -> str | None:
        """Of several right answers, the one that the completion ends on: a trace has only one."""
        if len(self.answers) > 1:
            end = reply_of_steps(steps)[-_MAX_END_CHARS:].casefold()
            patterns = ((rf"(?<!\w){re.escape(one.casefold())}(?!\w)", one) for one in self.answers)
            said = [(m.end(), len(one), one) for p, one in patterns for m in re.finditer(p, end)]
            if said:
                return max(said)[2]
        return next(iter(self.answers), None)

    def rows(self, row: Row) -> Iterator[Row]:
        """For each completion, the row as it would be with that completion alone."""
        for index in range(len(self.completions)):
            cells = row.cells
            for path in self.lists:
                cells = _narrowed(cells, path, index)
            yield replace(row, cells=cells)


def _narrowed(holder: Any, path: Path, index: int) -> Any:
    if not path:
        return [holder[index]]
    copy = holder.copy()
    copy[path[0]] = _narrowed(holder[path[0]], path[1:], index)
    return copy


def structure_of(row: Row, name: str) -> Any:
    """The list or object under `name`, also where a table spells it as text."""
    for column in row.present(name):
        value = row.structure(column)
        if isinstance(value, list | dict):
            row.cells[column] = value
        return value
    return None


def no_text(harness: str) -> LayoutError:
    """The error for a task that compared log-likelihoods."""
    return LayoutError(
        f"this {harness} task compared log-likelihoods, so the model wrote nothing to score; "
        "run a task that generates text"
    )


def references(targets: Any) -> list[str]:
    """The reference answers among a harness's targets.

    A worked solution that marks no answer is none, nor is a program or a summary.
    """
    targets = decode_cell(targets) if isinstance(targets, str) and "'" in targets[:2] else targets
    found = map(to_reference, targets if isinstance(targets, list) else [targets])
    stated = (_stated(answer) for answer in found if answer)
    return [answer for answer in stated if not is_worked(answer)]


def _stated(target: str) -> str:
    found = _STATED.search(target[-_MAX_END_CHARS:])
    return found[1].strip().removesuffix(".") if found else target


def read_prompt(prompt: Any, question: str | None = None) -> LoggedPrompt:
    """The problem and context in a text, with or without a chat template, or in messages.

    The problem runs from `question` to the end of the last user turn, which takes in its choices.
    Solved examples and instructions before it are context.
    """
    text = prompt if isinstance(prompt, str) else ""
    is_opened = opens_thinking(text)
    decoded = decode_cell(text) if text else prompt
    if chat.is_chat(decoded):
        asked, turns = chat.split_question(chat.read_turns(decoded, "the prompt"))
        context = list(turns)
    else:
        context = rendered_turns(text)[:-1]
        users = [index for index, turn in enumerate(context) if turn.role == "user"]
        bare = text[: list(markers(text))[-1].start] if is_opened else text
        asked = context.pop(users[-1]).text if users else bare
    asked = (asked or "").strip()
    if question and (at := asked.rfind(question := _bare(question))) >= 0:
        before = _LABEL.sub("", asked[:at]).strip()
        context += [Message("user", before)] if before else []
        asked = _bare(asked[at:])
    elif question:
        asked = question
    tools = prompted_tools(turn.text for turn in context if turn.role == "system")
    return LoggedPrompt(asked, tuple(context), is_opened, tools)


def _bare(question: str) -> str:
    """Without `Question:` before it and `Answer:` after it."""
    return _CUE.sub("", _OPENING_LABEL.sub("", question.strip())).strip()
