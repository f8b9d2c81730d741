"""Published data sets and logs whose steps or labels are not simply in a column."""

import re
from dataclasses import replace
from typing import Any

from misstep.core import InputError, Step
from misstep.core.text import mask
from misstep.data.layouts import chat, names, solutions
from misstep.data.layouts.agents.run import read_run, run_of
from misstep.data.layouts.agents.spans import read_spans
from misstep.data.layouts.labels import per_step
from misstep.data.layouts.references import to_reference
from misstep.data.layouts.row import Row, Solution
from misstep.data.records import ReadOptions, Roles

_SHEPHERD_TAG = re.compile(r"(?<!\w)ки(?!\w)")
_FIRST_STEP = re.compile(r"(?<!\S)Step 1:")
_QUESTION_END = re.compile(
    r"(?:\?|\b(?:Find|Compute|Calculate|Determine|Evaluate|Simplify|Solve)\b[^?]{0,500}?\.)"
    r"(?:\s+(?:Express|Give|Round|Enter|Write) your[^.]{0,200}\.)?\s"
)


def read_prm800k(row: Row, options: ReadOptions) -> Solution | None:
    """A PRM800K record: the path that the labeller followed, and in phase 2 the unrated rest."""
    columns = row.filled("question")[:1] + row.filled("label")[:1]
    if len(columns) < 2:
        return None
    question, label = map(row.structure, columns)
    if not (isinstance(question, dict) and isinstance(label, dict) and "steps" in label):
        return None
    row.settle(columns[0], question)
    row.settle(columns[1], label)
    try:
        generated = list(question.get("pre_generated_steps") or [])
        path = [
            _prm800k_step(step, generated[i] if i < len(generated) else None)
            for i, step in enumerate(label["steps"])
        ]
        rated = [step for step in path if step is not None]
        texts, ratings = [text for text, _ in rated], [rating for _, rating in rated]
        problem = question["problem"]
    except (KeyError, IndexError, TypeError, AttributeError) as error:
        raise InputError(f"this PRM800K record is incomplete ({error!r})") from None
    if texts == generated[: len(texts)]:
        texts, ratings = generated, ratings + [None] * (len(generated) - len(texts))
    if not all(isinstance(text, str) for text in [problem, *texts]):
        raise InputError("the problem and the steps of a PRM800K record must be text")
    return Solution(
        layout="prm800k",
        steps=tuple(map(Step, texts)),
        columns=tuple(columns),
        problem=problem,
        labels=per_step(ratings, len(texts), columns[1], zero_is_neutral=True),
        answer=to_reference(question.get("ground_truth_answer")),
        roles=Roles(
            "prm800k",
            f"{columns[0]}.problem",
            f"{columns[1]}.steps",
            f"{columns[0]}.ground_truth_answer",
        ),
    )


def _prm800k_step(step: dict[str, Any], generated: str | None) -> tuple[str, Any] | None:
    options, chosen = step.get("completions") or [], step.get("chosen_completion")
    if chosen is not None:
        if isinstance(chosen, float) and chosen.is_integer():  # pandas' column with nulls
            chosen = int(chosen)
        return options[chosen]["text"], options[chosen].get("rating")
    if written := step.get("human_completion"):
        return (written if isinstance(written, str) else written["text"]), 1
    # The labeller stopped here: at the solution's own step, or having rejected what was offered.
    own = [option for option in options if option["text"] == generated]
    wrong = [option for option in options if option.get("rating") == -1]
    return next(((option["text"], option.get("rating")) for option in own + wrong + options), None)


def read_math_shepherd(row: Row, options: ReadOptions) -> Solution | None:
    """A Math-Shepherd row: `input` has a tag after each step, and `label` a + or - in its place."""
    text, label = row.get("input"), row.get("label")
    if not isinstance(text, str) or not text.rstrip().endswith("ки"):
        return None
    pieces = _SHEPHERD_TAG.split(text)[:-1]
    first = _FIRST_STEP.search(pieces[0]) if pieces else None
    if not pieces or (first is None and row.present(*names.ANY_SOLUTION)):
        return None
    problem, pieces[0] = _split_first_turn(pieces[0])
    steps = [piece.strip() for piece in pieces]
    return Solution(
        layout="math_shepherd",
        steps=tuple(map(Step, steps)),
        columns=tuple(row.filled("input")[:1]),
        listed=True,
        problem=problem,
        labels=per_step(_signs(label, steps), len(steps), "label")
        if isinstance(label, str)
        else None,
    )


def _signs(label: str, steps: list[str]) -> list[str]:
    signs = []
    position = 0
    for number, step in enumerate(steps, 1):
        found = label.find(step, position) if number > 1 else _find_first(label, step)
        position = found + len(step)
        sign = label[position : position + 10].lstrip()[:1]
        if found < 0 or sign not in ("+", "-"):
            raise InputError(f"'label' must repeat 'input' with + or - for ки; see step {number}")
        signs.append(sign)
    return signs


def _find_first(label: str, step: str) -> int:
    """The problem may quote the first step, but without a sign after it."""
    found = re.search(rf"{re.escape(step)}\s*[-+]", label) if len(step) < 200 else None
    return found.start() if found else label.find(step)


def read_rlhflow(row: Row, options: ReadOptions) -> Solution | None:
    """An RLHFlow chat: each user turn is a step, which the assistant answers with + or -."""
    columns = row.filled(*names.CHAT)[:1]
    value = row.structure(columns[0]) if columns else None
    if not (isinstance(value, list) and len(value) > 1 and chat.is_chat(value)):
        return None
    turns = row.turns(value, columns[0])
    signs = [turn.text.strip() for turn in turns if turn.role == "assistant"]
    steps = [turn.text for turn in turns if turn.role == "user"]
    if not signs or not steps or not set(signs) <= {"+", "-"}:
        return None
    row.settle(columns[0], value)
    problem, steps[0] = _split_first_turn(steps[0])
    return Solution(
        layout="rlhflow",
        steps=tuple(map(Step, steps)),
        columns=tuple(columns),
        problem=problem,
        labels=per_step(signs, len(steps), columns[0]),
    )


def _split_first_turn(text: str) -> tuple[str, str]:
    """Only a space parts the problem from step 1, so without `Step 1:` the place is a guess."""
    if marker := _FIRST_STEP.search(text):
        place = marker.start()
    else:
        end = _QUESTION_END.search(mask(text.rstrip()[:20_000]))
        place = end.end() if end else 0
    return text[:place].strip(), text[place:].strip()


def read_prmbench(row: Row, options: ReadOptions) -> Solution | None:
    """A PRMBench row. `error_steps` counts from 1, and may list steps that do not exist."""
    columns = row.filled("modified_process")[:1]
    if not columns:
        return None
    steps = row.structure(columns[0])
    if not isinstance(steps, list) or not all(isinstance(step, str) for step in steps):
        raise InputError(f"{columns[0]!r} must be a list of texts")
    row.settle(columns[0], steps)
    labels = None
    for column in row.present("error_steps")[:1]:
        if isinstance(wrong := row.structure(column), list):
            row.settle(column, wrong)
            marks = tuple(float(number not in wrong) for number in range(1, len(steps) + 1))
            labels = marks if 0 in marks or not wrong else None
    problem = row.get("modified_question")
    return Solution(
        layout="prmbench",
        steps=tuple(map(Step, steps)),
        columns=tuple(columns),
        problem=problem if isinstance(problem, str) else None,
        labels=labels,
        roles=Roles("prmbench", "modified_question" if problem else None, columns[0], None),
    )


def read_next_turn(row: Row, column: str, value: Any, options: ReadOptions) -> Solution | None:
    """One side of a preference pair whose prompt holds the run so far, as that whole run."""
    prompts = row.filled("prompt")
    if names.canonical(column) not in names.PREFERENCE or not prompts or options.problem_column:
        return None
    before, after = row.structure(prompts[0]), value if isinstance(value, list) else [value]
    if not (isinstance(before, list) and chat.is_chat(before) and chat.is_chat(after)):
        return None
    if any(turn.role != "assistant" for turn in chat.read_turns(after[:1], column)):
        return None  # it repeats the prompt
    rest = {other: cell for other, cell in row.cells.items() if other != prompts[0]}
    run = read_run(Row(rest, is_padded=row.is_padded), f"{prompts[0]} and {column}", before + after)
    return run and replace(run, columns=(column, prompts[0]))


def read_span_list(row: Row, options: ReadOptions) -> Solution | None:
    """The trace in a row's OpenTelemetry `spans`.

    Beside a solution, they may only mark its text.
    """
    columns = row.filled("spans")
    if not columns or row.filled(*names.STEPS, *names.CHAT):
        return None
    values = row.structure(columns[0])
    first = values[0] if isinstance(values, list) and values else None
    is_trace = isinstance(first, dict) and Row(first).present("attributes", "tags", "span_id")
    if not is_trace and row.filled(*names.ANY_SOLUTION, *names.LAST_RESORT):
        return None
    if not isinstance(values, list):
        raise InputError(f"{columns[0]!r} must be a list of spans")
    row.settle(columns[0], values)
    turns, tools = read_spans(values, is_padded=row.is_padded)
    is_run = bool(tools) or sum(turn.role == "assistant" for turn in turns) > 1
    run = run_of(row, columns[0], turns, tools=tools, is_run=is_run)
    return replace(run or solutions.read_reply(columns[0], turns, options), layout="spans")


def read_history(row: Row, options: ReadOptions) -> Solution | None:
    """The run or chat under `history`. Beside another solution, a plain chat is only context."""
    if row.filled(*names.STEPS, *names.POOL, *names.CHAT):
        return None
    for column in row.filled(*names.HISTORY):
        value = row.structure(column)
        run = read_run(row, column, value)
        if run or (chat.is_chat(value) and not row.filled(*names.ANY_SOLUTION)):
            row.settle(column, value)
            return run or solutions.read_solution(row, column, value, options)
    return None


def read_response(row: Row, options: ReadOptions) -> Solution | None:
    """A run in the Responses API, whose earlier turns are sent back as `input`."""
    columns = row.filled("input")[:1] + row.filled("output")[:1]
    lists = [row.structure(column) for column in columns]
    if not row.filled("input") or not all(isinstance(v, list) and chat.is_chat(v) for v in lists):
        return None
    if any(column not in columns for column in row.filled(*names.ANY_SOLUTION)):
        return None
    run = read_run(row, " and ".join(columns), [item for items in lists for item in items])
    return run and replace(run, columns=tuple(columns))
