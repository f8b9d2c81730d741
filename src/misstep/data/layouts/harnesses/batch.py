"""The output of OpenAI's Batch API, which `vllm run-batch` writes too."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from misstep.core.errors import InputError
from misstep.data.layouts.agents.tools import listed_tools
from misstep.data.layouts.harnesses.generations import (
    Generations,
    Prompt,
    read_prompt,
    structure_of,
)
from misstep.data.layouts.row import LayoutError, Row
from misstep.data.records import Roles
from misstep.data.values import describe

_PROMPTS = ("messages", "input", "prompt")


def is_result(cells: Mapping[str, Any]) -> bool:
    """A row whose `response` is a plain text has been unpacked by its user."""
    if "custom_id" not in cells or "response" not in cells:
        return False
    response = Row({"response": cells["response"]}).structure("response")
    if isinstance(response, dict):
        return bool(response.keys() & {"body", "status_code"})
    return not response and bool(cells.get("error"))


def read_result(row: Row) -> Generations | None:
    """A result has no prompt, unless the user has merged its request, with its `body`, into it."""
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
    prompt = read_prompt(request.cells[asked]) if asked else Prompt()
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
        replies=[listed] if key == "output" else list(map(_reply, listed)) or [""],
        lists=(("response", "body", "choices"),) if has_several else (),
        prompt=prompt,
    )


def _cause(error: Any) -> str:
    """vLLM wraps the error once more."""
    while isinstance(error, dict) and (inner := error.get("message") or error.get("error")):
        error = inner
    return str(error or "")


def _reply(choice: Any) -> Any:
    if isinstance(choice, dict) and isinstance(message := choice.get("message"), dict):
        return [message | {"role": "assistant"}]
    return choice.get("text") if isinstance(choice, dict) else choice
