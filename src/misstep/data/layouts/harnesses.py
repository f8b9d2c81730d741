"""The logs of lm-evaluation-harness, lighteval, OpenAI's Batch API and verl."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from string import ascii_uppercase
from typing import Any

from misstep.core import InputError
from misstep.core.text import ends_in_thinking
from misstep.data.layouts import names
from misstep.data.layouts.agents.tools import listed_tools
from misstep.data.layouts.chat import rendered_turns
from misstep.data.layouts.generations import (
    Generations,
    LoggedPrompt,
    Path,
    no_text,
    read_prompt,
    references,
    structure_of,
)
from misstep.data.layouts.references import (
    concludes,
    find_answer,
    is_bare_answer,
    is_worked,
    to_reference,
)
from misstep.data.layouts.row import LayoutError, Row, Solution
from misstep.data.records import ReadOptions, Record, Roles, notify
from misstep.data.values import decode_cell, describe

_FINISHED = re.compile(
    r"[.!?。$})\]*>`]\Z|####[^\n]++\Z|(?i:answer)(?:\W{0,2}:[^\n]{1,40}| is \S++)\Z"
)
_GAP = re.compile(r"\s*(?:\b(?:Question|Problem|Q):\s*)?\Z")
_LOG_LIKELIHOOD = re.compile(r"-[0-9]++\.[0-9]++")
_MAX_END_CHARS = 80
_SURVEYED_ROWS = 100
_MIN_FINISHED = 3
_MIN_QUESTION_CHARS = 12

_PER_COMPLETION = ("text", "text_post_processed", "reasonings", "output_tokens")

_PROMPTS = ("messages", "input", "prompt")


def is_sample(cells: Mapping[str, Any]) -> bool:
    return "resps" in cells and any(name in cells for name in ("doc_id", "doc", "arguments"))


def read_lm_eval(row: Row, options: ReadOptions) -> Generations | None:
    """A sample that lm-evaluation-harness wrote with `--log_samples`.

    `resps` has a list for each request, with a text for each of the task's `repeats`.
    """
    if not is_sample(row.cells):
        return None
    requests, doc = structure_of(row, "resps"), structure_of(row, "doc")
    doc = Row(doc if isinstance(doc, dict) else {})
    if not isinstance(requests, list) or not requests:
        raise LayoutError(f"'resps' must be a list of replies, but is {describe(requests)}")
    is_nested = len(requests) == 1 and isinstance(requests[0], list)
    items = requests[0] if is_nested else requests
    completions = [
        item[0] if not is_nested and isinstance(item, list) and len(item) == 1 else item
        for item in items
    ]
    arguments = _arguments(row)
    # A choice's log-likelihood comes in a pair, and that of a whole text alone.
    is_rolling = len(arguments) == 1 and all(
        _LOG_LIKELIHOOD.fullmatch(str(one)) for one in completions
    )
    if is_rolling or any(isinstance(completion, list) for completion in completions):
        raise no_text("lm-eval")
    given = arguments[0] if arguments else row.get("input")
    if isinstance(given, list) and len(given) == 1 and isinstance(given[0], str):
        given = given[0]  # messages for an API, as JSON
    asked = read_prompt(given).problem
    column = _question_column(doc, asked)
    columns, question = _with_lead_in(doc, column, asked) if column else ([], None)
    prompt = read_prompt(given, question)
    if row.hides_thinking and all(map(_is_finished, completions)):
        prompt = replace(prompt, opens_thinking=False)
    target = row.get("target")
    answers, reference = _answers(
        target, doc, prompt.problem, is_matched=bool(row.present("exact_match"))
    )
    return Generations(
        roles=Roles(
            "lm-eval",
            " + ".join(f"doc.{key}" for key in columns) or "arguments",
            "resps",
            reference,
        ),
        column="resps",
        completions=completions,
        lists=(("resps", 0) if is_nested else ("resps",),),
        prompt=prompt,
        answers=answers,
        answer_columns=("target",),
        gold=next(filter(is_worked, (doc.get("solution"), target if answers else None)), None),
    )


def _arguments(row: Row) -> list[Any]:
    """Of the first request. Since version 0.4.3 they are objects, with keys that count up."""
    requests = structure_of(row, "arguments")
    first = _values(requests)[:1]
    return _values(first[0]) if first else []


def _values(holder: Any) -> list[Any]:
    if isinstance(holder, dict):
        return list(holder.values())
    return holder if isinstance(holder, list) else []


def _question_column(doc: Row, asked: str) -> str | None:
    """A task's `doc` is a row of its data set, so any name may hold the question."""
    texts = {key: text.strip() for key, text in doc.cells.items() if isinstance(text, str)}
    known = [key for key in doc.filled(*names.PROBLEM) if key in texts]
    shown = [key for key, text in texts.items() if text and text in asked]
    longest = sorted(shown, key=lambda key: -len(texts[key]))
    longest = [key for key in longest if len(texts[key]) >= _MIN_QUESTION_CHARS]
    return next(iter([key for key in known if key in shown] or known or longest), None)


def _with_lead_in(doc: Row, column: str, asked: str) -> tuple[list[str], str]:
    """The question with the texts of `doc` that the prompt puts just before it, and their keys."""
    question = doc.cells[column].strip()
    start = at = asked.rfind(question)
    columns, answers = [column], doc.present(*names.ANSWER, "solution")
    texts = {k: v.strip() for k, v in doc.cells.items() if isinstance(v, str) and k not in answers}
    while at > 0:
        before = _GAP.sub("", asked[max(start - _MAX_END_CHARS, 0) : start])
        before = asked[: max(start - _MAX_END_CHARS, 0)] + before
        leads = [k for k, text in texts.items() if " " in text and before.endswith(text)]
        if not leads:
            return columns, asked[start : at + len(question)]
        columns.insert(0, max(leads, key=lambda key: len(texts[key])))
        start = len(before) - len(texts[columns[0]])
    return columns, question


def _answers(
    target: Any, doc: Row, problem: str, *, is_matched: bool
) -> tuple[list[str], str | None]:
    """`target` may be an answer, a solution, a list of right answers or the index of a choice."""
    index = int(target) if re.fullmatch(r"[0-9]{1,2}", str(target)) else None
    choices = doc.get("choices") or doc.get("options")
    is_index = isinstance(choices, list) and index is not None and index < len(choices)
    if is_index and index is not None and index < len(ascii_uppercase):
        letter, choice = ascii_uppercase[index], str(choices[index])
        is_lettered = re.search(rf"\b{letter}[.):] *{re.escape(choice.strip())}", problem)
        # A number that is itself among the choices is meant as it stands, unless `doc` counts.
        if type(doc.get("answer")) is int or str(target) not in map(str, choices):
            return [letter if is_lettered else choice], "target"
    # A task with no answers, such as IFEval, has the target 0.
    is_filler = index == 0 and not is_matched and not doc.present(*names.ANSWER, "solution")
    is_filler = is_filler and bool(doc.cells) and "0" not in map(to_reference, doc.cells.values())
    if not is_filler and (answers := references(target)):
        return answers, "target"
    answers = references(find_answer(doc, Solution(layout="lm-eval", steps=()), None))
    return answers, "doc" if answers else None


def _is_finished(completion: Any) -> bool:
    text = str(completion).strip()
    return is_bare_answer(text) or _FINISHED.search(text[-_MAX_END_CHARS:]) is not None


def surveyed(records: Iterator[Record]) -> Iterator[Record]:
    """The records of any file, with what only the whole of an lm-eval file tells about them."""
    first = list(islice(records, 1))
    if not first or not is_sample(first[0].cells):
        yield from chain(first, records)
        return
    first += islice(records, _SURVEYED_ROWS - 1)
    hides_thinking = _hides_thinking(first)
    for record in _once_each(chain(first, records)):
        yield replace(record, hides_thinking=hides_thinking)


def _hides_thinking(records: list[Record]) -> bool:
    """With `think_end_token`, lm-eval logs only what follows the thinking, and does not say so.

    Such completions conclude though none closes its thinking, whereas thinking that was cut off by
    the limit of tokens seldom ends on an answer.
    """
    requests = (_values(Row(r.cells).structure("resps")) for r in records if "resps" in r.cells)
    completions = {str(one) for listed in requests for each in listed for one in _values(each)}
    if not all(ends_in_thinking(completion, opened=True) for completion in completions):
        return False
    concluded = sum(
        _is_finished(one) and (concludes(one) or is_bare_answer(one)) for one in completions
    )
    return concluded >= max(_MIN_FINISHED, len(completions) / 4)


def _once_each(records: Iterator[Record]) -> Iterator[Record]:
    """All rows are written again for each filter of the task, with the same completions."""
    filters: dict[bytes, Any] = {}
    is_told = False
    for record in records:
        cells, name = record.cells, record.cells.get("filter")
        if is_sample(cells) and not record.error:
            same = json.dumps([cells.get(key) for key in ("doc_id", "doc", "resps")])
            key = hashlib.blake2b(same.encode(), digest_size=16).digest()
            if key in filters and (name is None or name != filters[key]):
                if not is_told:
                    notify(
                        f"{record.place}: rows that repeat a reply for another filter are skipped"
                    )
                is_told = True
                continue
            filters[key] = name
        yield record


def read_lighteval(row: Row, options: ReadOptions) -> Generations | None:
    """A row that lighteval wrote with `--save-details`.

    `text` is scored, and not `text_post_processed`, which has lost the thinking.
    """
    if "doc" not in row.cells or "model_response" not in row.cells:
        return None
    doc, response = structure_of(row, "doc"), structure_of(row, "model_response")
    if not (isinstance(doc, dict) and isinstance(response, dict)):
        return None
    if "query" not in doc and "gold_index" not in doc:
        return None
    texts = _as_list(response.get("text") or response.get("text_post_processed"))
    if not texts and response.get("logprobs"):
        raise no_text("lighteval")
    lists: list[Path] = [
        ("model_response", key)
        for key in _PER_COMPLETION
        if isinstance(response.get(key), list) and len(response[key]) == len(texts) > 0
    ]
    has_thoughts = ("model_response", "reasonings") in lists
    thoughts = response["reasonings"] if has_thoughts else [None] * len(texts)
    completions = [
        [{"role": "assistant", "reasoning_content": thought, "content": text}] if thought else text
        for text, thought in zip(texts, thoughts, strict=True)
    ]
    golds = _chosen(doc.get("choices"), doc.get("gold_index"))
    return Generations(
        roles=Roles("lighteval", "doc.query", "model_response.text", "doc.choices"),
        column="model_response",
        completions=completions or [""],
        lists=tuple(lists),
        prompt=read_prompt(response.get("input"), str(doc.get("query") or "")),
        answers=references(golds),
        gold=next(filter(is_worked, golds), None),
    )


def read_old_lighteval(row: Row, options: ReadOptions) -> Generations | None:
    """A row of lighteval up to version 0.10, where each field is a column, at first as text."""
    if not all(name in row.cells for name in ("example", "predictions", "full_prompt")):
        return None
    texts = _as_list(structure_of(row, "predictions"))
    is_nested = len(texts) == 1 and isinstance(texts[0], list)
    completions = texts[0] if is_nested else texts
    if not all(isinstance(completion, str) for completion in completions):
        raise no_text("lighteval")
    chosen = _chosen(structure_of(row, "choices"), structure_of(row, "gold_index"))
    golds = _as_list(structure_of(row, "gold"))
    return Generations(
        roles=Roles("lighteval", "example", "predictions", "choices" if chosen else "gold"),
        column="predictions",
        completions=completions or [""],
        lists=(("predictions", 0) if is_nested else ("predictions",),)
        if len(completions) > 1
        else (),
        prompt=read_prompt(row.cells["full_prompt"], str(row.cells["example"] or "")),
        answers=references(chosen or golds),
        answer_columns=("gold",),
        gold=next(filter(is_worked, chosen or golds), None),
    )


def _chosen(choices: Any, gold_index: Any) -> list[Any]:
    """There may be several indices, and a choice may be a list of its spellings."""
    wanted = {str(index).removesuffix(".0") for index in _as_list(gold_index)}
    chosen = (choice for index, choice in enumerate(_as_list(choices)) if str(index) in wanted)
    return [gold for choice in chosen for gold in _as_list(choice)]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def is_result(cells: Mapping[str, Any]) -> bool:
    """Whether a row is a result of the Batch API, which its user has not unpacked into text."""
    if "custom_id" not in cells or "response" not in cells:
        return False
    response = Row({"response": cells["response"]}).structure("response")
    if isinstance(response, dict):
        return bool(response.keys() & {"body", "status_code"})
    return not response and bool(cells.get("error"))


def read_batch_result(row: Row, options: ReadOptions) -> Generations | None:
    """A result of OpenAI's Batch API or of `vllm run-batch`.

    It has no prompt, unless the user has merged its request, with its `body`, into it.
    """
    if not is_result(row.cells):
        return None
    response = structure_of(row, "response") or {}
    body = response["body"] if isinstance(response.get("body"), dict) else {}
    status = response.get("status_code") or 200
    if (error := structure_of(row, "error") or body.get("error")) or str(status) != "200":
        raise InputError(f"the request failed: {_cause(error) or f'status {status}'}")
    request = structure_of(row, "body")
    request = Row(request if isinstance(request, dict) else {})
    asked = next(iter(request.filled(*_PROMPTS)), None)
    prompt = read_prompt(request.cells[asked]) if asked else LoggedPrompt()
    prompt = replace(prompt, tools=listed_tools(request.get("tools") or body.get("tools")))
    key = "output" if body.get("choices") is None else "choices"
    if not isinstance(listed := body.get(key), list):
        raise LayoutError(
            f"the result holds no generated text: it is {describe(body.get('object'))}"
        )
    has_several = key == "choices" and len(listed) > 1
    return Generations(
        roles=Roles("batch", asked and f"body.{asked}", f"response.body.{key}", None),
        column="response",
        completions=[listed] if key == "output" else list(map(_completion, listed)) or [""],
        lists=(("response", "body", "choices"),) if has_several else (),
        prompt=prompt,
    )


def _cause(error: Any) -> str:
    """vLLM wraps the error once more."""
    while isinstance(error, dict) and (inner := error.get("message") or error.get("error")):
        error = inner
    return str(error or "")


def _completion(choice: Any) -> Any:
    if isinstance(choice, dict) and isinstance(message := choice.get("message"), dict):
        return [message | {"role": "assistant"}]
    return choice.get("text") if isinstance(choice, dict) else choice


def read_verl(row: Row, options: ReadOptions) -> Generations | None:
    """A rollout that verl dumped to `rollout_data_dir` or `validation_data_dir`.

    `input` is the prompt as it was decoded, without special tokens. Older dumps lack `gts`.
    """
    cells = row.cells
    is_dump = "gts" in cells or ("score" in cells and "step" in cells)
    if not (is_dump and all(isinstance(cells.get(name), str) for name in ("input", "output"))):
        return None
    # Alpaca's layout may have the same columns, but its problem is elsewhere.
    has_problem = any(column != "input" for column in row.filled(*names.PROBLEM))
    is_sure = "gts" in cells and cells["input"].strip()
    if has_problem and not is_sure and not rendered_turns(cells["input"]):
        return None
    truth = cells.get("gts")
    truth = decode_cell(truth) if isinstance(truth, str) else truth
    # Search tasks list the spellings of one answer.
    if isinstance(truth, dict) and "target" in truth:
        answers = references(truth["target"])
    elif isinstance(cells.get("gts"), list):
        answers = references(truth)
    else:
        answers = list(filter(None, [find_answer(row, Solution(layout="verl", steps=()), None)]))
    return Generations(
        roles=Roles("verl", "input", "output", "gts" if "gts" in cells else None),
        column="output",
        completions=[cells["output"]],
        prompt=read_prompt(cells["input"]),
        answers=answers,
    )
