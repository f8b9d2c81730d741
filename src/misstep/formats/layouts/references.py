"""What a row gives beside the solution: passages to rest on, and a gold trace to compare with."""

from typing import Any

from misstep.formats.layouts import chat, names
from misstep.formats.layouts.agents.run import read_run
from misstep.formats.layouts.answers import is_bare_answer, is_worked, lists_gold_steps
from misstep.formats.layouts.row import Row, Solution
from misstep.formats.options import ReadOptions
from misstep.text.splitting import split_steps

_BODY = ("text", "paragraph_text", "contents", "content", "page_content", "passage", "sentences")


def find_passages(row: Row, solution: Solution) -> tuple[str, ...]:
    for column in row.filled(*names.PASSAGES):
        value = row.structure(column)
        is_name = names.canonical(column) in names.ONE_PASSAGE and is_bare_answer(value)
        if column in solution.columns or is_name or chat.is_chat(value):
            continue
        if passages := tuple(filter(None, map(_passage, _items(value)))):
            return passages
    return ()


def _items(value: Any) -> list[Any]:
    """On the Hugging Face Hub, HotpotQA has one list of titles and one of their sentences."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) else [value]
    fields = Row(value)
    bodies = [value[key] for key in fields.filled(*_BODY)]
    if not bodies:
        return [[title, [text]] for title, text in value.items() if isinstance(text, str)]
    titles = fields.get("title")
    if isinstance(titles, list) and isinstance(bodies[0], list) and len(titles) == len(bodies[0]):
        return [{"title": t, "text": body} for t, body in zip(titles, bodies[0], strict=True)]
    return [value]


def _passage(item: Any) -> str:
    title, body = None, item
    if isinstance(item, dict):
        fields = Row(item)
        title, body = fields.get("title"), next((item[k] for k in fields.filled(*_BODY)), None)
    elif isinstance(item, list) and len(item) == 2 and isinstance(item[1], list):
        title, body = item
    if isinstance(body, list):
        body = " ".join(sentence.strip() for sentence in body if isinstance(sentence, str))
    if not isinstance(body, str) or not body.strip():
        return ""
    return f"{title}: {body.strip()}" if title else body.strip()


def find_gold(row: Row, solution: Solution, options: ReadOptions) -> tuple[str, ...] | None:
    """Under a name that is also used for the answer, a text must show its working."""
    if solution.gold:
        return _gold_steps("", solution.gold, options)
    for column in row.filled(*names.GOLD, *names.GOLD_OR_ANSWER):
        value = row.structure(column)
        is_certain = names.canonical(column) in names.GOLD or lists_gold_steps(row, column)
        if column in solution.columns or not (is_certain or is_worked(value)):
            continue
        if steps := _gold_steps(column, value, options):
            return steps
    return None


def _gold_steps(column: str, value: Any, options: ReadOptions) -> tuple[str, ...]:
    if isinstance(value, list) and all(isinstance(step, str) for step in value):
        return tuple(value)
    if run := read_run(Row({}), column, value):
        return tuple(step.text for step in run.steps)
    if chat.is_chat(value):
        replies = [t.text for t in chat.read_turns(value, column) if t.role == "assistant"]
        value = replies[-1] if replies else ""
    if isinstance(value, list):
        texts = [Row(step).get("text") if isinstance(step, dict) else step for step in value]
        return tuple(text for text in texts if isinstance(text, str))
    if not isinstance(value, str):
        return ()
    steps = split_steps(value, rule=options.split, min_chars=options.min_step_chars)
    return tuple(step.text for step in steps)
