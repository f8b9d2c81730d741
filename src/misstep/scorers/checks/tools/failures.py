"""Whether a call failed, and whether trying again can help.

A result is a failure only if the log flags it, or it is an error message as a whole. One that holds
or mentions an error, as a search hit or a log file may, is not.
"""

import ast
import json
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from misstep.core import ToolCall, printable
from misstep.scorers.checks.tools.arguments import name_words, texts_in

REASON_PHRASE = (
    r"bad request|unauthori[sz]ed|payment required|forbidden|not found|method not allowed|conflict|"
    r"gone|unprocessable|too many|request time|internal server|not implemented|bad gateway|"
    r"service unavailable|gateway time|client error|server error"
)
_STATUS = re.compile(
    r"(?:\b(?:http(?:/[\d.]{1,3})?|status|code|error)\W{1,4}|^)([45]\d\d)\b(?![.,]\d)"
    rf"|\b([45]\d\d)\W{{1,3}}(?:{REASON_PHRASE})",
    re.IGNORECASE,
)
_PASSING_STATUSES = {408, 423, 425, 429, *range(500, 600)} - {501}
_LASTING_STATUSES = {400, 401, 402, 403, 405, 406, 410, 411, 413, 414, 415, 422, 431, 501}
# A file, a tool or an argument may be called `network` or `timeout`.
_NAMES = re.compile(
    r"""(['"`])[\w./-]{1,80}\1|(?:https?:/|(?<!\S)\.{0,2})/\S++|(?<=one of )\[[^\[\]]*+\]"""
    r"|(?<=invalid )(?:timeout|deadline|connection string)",
    re.IGNORECASE,
)

_STOCK_ADVICE = "running the tool. Please try again."
"""The OpenAI Agents SDK says this of every error."""

_MAX_CHARS = 20_000
"""The longest result that can count as an error without being flagged."""
_MAX_LINES = 4
_HEAD_CHARS = 2_000

_OPENING = re.compile(
    r"(?:<(?:tool_use_)?error>|\[(?i:error)\]"
    r"|(?i:(?:(?:tool|api|http|(?:input )?validation|execution|runtime|syntax) )?"
    r"(?:error|exception|failed|failure|fatal)(?: code)?(?::| - |!|:? \(?[45]\d\d\b))"
    r"|(?i:error (?:while|in (?:tool|call))\b|(?:error \w+ing|failed to)\b[^:\n]{0,200}:)"
    r"|(?i:error (?:executing|calling|invoking|running)\b|mcp error\b)|ERROR [a-z]"
    r"|\[Errno \d+\]|E[A-Z]{4,10}: |curl: \(\d+\)|(?:Client|Server) error '|Request failed\b"
    r"|(?i:an error occurred\b|(?:tool|function)(?: call| execution)? failed\b)"
    r"|[\w.]{1,80}(?:Error|Exception)[:(]|\d+ validation errors? for "
    rf"|(?i:http(?:/[\d.]{{1,3}})? [45]\d\d\b|[45]\d\d:? (?:{REASON_PHRASE})))"
)
_FRAMEWORK = re.compile(r"MCP error -?\d|Error (?:executing|invoking) tool|An error occurred while")
"""These go on to list each bad argument, so they may be long."""
_BARE = re.compile(
    r"(?:exit code:? [1-9]\d*\n)?[\w./-]{1,80}: (?:[^\n]{1,300}[:\]] )?"
    r"(?:no such file or directory|permission denied|(?:command )?not found|(?:is|not) a directory)"
    r"(?:: \S{1,300})?"
    r"|(?:(?:(?!no )\S{1,80} ){0,3}not found|no such file or directory|unauthori[sz]ed|forbidden"
    r"|(?:permission|access) denied|unknown (?:tool|action|function)(?: \S{1,80})?"
    r"|invalid (?:\w+ ){0,2}(?:id|key|token|argument|parameter|input|request|format)s?)"
    r"(?:[.!]|: [^\n]{1,200})?"
    r"|\S{1,80} is not a valid tool, [^\n]*",
    re.IGNORECASE,
)
"""A shell's complaint, or a refusal in a few words. It must be the whole result."""
_LOG_LINE = re.compile(r"^\W{0,2}(?:INFO|WARN|WARNING|DEBUG|ERROR|\d{4}-\d\d-\d\d)\b", re.MULTILINE)
_LOG_FILE = re.compile(r"\.(?:log|err)\b|/logs?/|\bjournalctl\b|\blogs\b")
_TRACEBACK = "Traceback (most recent call last):"
_EXCEPTION_LINE = re.compile(r"^[\w.]{1,200}(?::|$).*", re.MULTILINE)
_FAILED = {"error", "failed", "failure", "fail"}
_NO_ERROR = {"", "none", "null", "false", "no", "ok", "success", "no error", "0"}
_UNDER_WAY = "running|pending|queued|processing|in.progress|start(?:ed|ing)|waiting"
_STATUS_KEYS = ("status", "status_code", "statuscode", "http_status", "code")
_EXIT_KEYS = ("exit_code", "exitcode", "returncode", "return_code")
_MESSAGE_KEYS = ("error", "errors", "error_message", "message", "detail", "reason", "stderr")
_PAYLOAD_KEYS = ("result", "results", "data", "items", "hits", "id", "job_id", "task_id", "level")


class Cause(Enum):
    """Why a call failed, as far as that tells whether trying again can help."""

    PASSING = auto()
    """A time-out, a rate limit, a server's trouble, or something that is not ready."""
    ABSENT = auto()
    """What was asked for is not there. Waiting helps only if something else is making it."""
    LASTING = auto()
    UNKNOWN = auto()


def _any_of(*alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(alternatives)})", re.IGNORECASE)


_PASSING = _any_of(
    r"time[sd]? ?-?out|deadline|rate ?-?limit|too many requests|throttl|quota|slow down|overload",
    r"time limit|(?:took|taking|takes) too long|(?:exceeded|within|after) [\d.]+ ?(?:m?s\b|sec)",
    r"(?:api|usage|request|call|daily|hourly) limit|too many (?:open|calls|attempts)|max retries",
    r"temporar|transient|intermittent|momentar|unavailable|maintenance|capacity|busy|locked",
    r"deadlock|lock\b|in use|later\b(?! than)|shortly|retry (?:after|in)|retry(?:able|ing)",
    r"retriable|wait(?:ing|ed)?\b(?! ?list)|again (?:in|after)|back ?off|poll",
    r"not (?:\w+ )?(?:yet|ready|finished)|has not completed|yet\b|still\b|in progress|queued",
    r"(?:is|status) pending|(?:is|are|already) (?:running|processing|rendering|being \w+ed)",
    r"starting|warming|loading|right now|at the moment|this time",
    r"currently(?! (?:supported|allowed|implemented))",
    r"connect|network|socket|dns\b|unreachable|resolve host|name resolution|broken pipe|reset by",
    r"e(?:conn\w+|timedout|again|ai again|notfound)\b|internal|server error|upstream|gateway",
    r"no (?:available|healthy|free) (?:server|worker|node|host|replica)|not respond|no response",
    r"(?:server|service) (?:returned (?:no|an empty)|is down|closed)|request expired",
    r"resource exhausted|insufficient resources|out of memory|interrupted|concurrent",
    r"per (?:sec|min|hour)",
    r"response (?:from|body)|(?:invalid|empty|malformed|unexpected) (?:\w+ )?response|ssl\b",
)
_ABSENT = _any_of(
    r"not (?:be )?found|no such|(?:does ?n[o']t|do not|not) exist|non-?existent|enoent",
    r"(?:could ?n[o']t|cannot|can't|unable to) (?:find|locate)|no (?:\w+ ){1,3}(?:found|exists)",
    r"no \w+ (?:with|named|matches|matching)\b",
)
_BAD_INPUT = _any_of(
    r"invalid|not (?:a |an )?valid|with valid|malformed|illegal|missing|required|requires|must\b",
    r"bad (?:request|arg|param|input|query)|should (?:be|not|match|have)|validation|syntax",
    r"unknown (?!error|exception|failure|reason|problem|issue)|unrecogni[sz]ed|unsupported",
)
_REFUSED = _any_of(
    r"expected\b|unexpected (?:keyword|arg|token|char)",
    r"not (?:\w+ )?(?:supported|allowed|permitted|authori[sz]ed|defined|implemented|eligible)",
    r"not (?:enough|recogni[sz]ed|a directory|a file|a git|callable)|is a directory|insufficient",
    r"not available (?:on|for) ",
    r"denied|forbidden|unauthori[sz]ed|unauthenticated|authentication failed|eacces|eperm\b",
    r"permission|read-?only|already|duplicate|expired|revoked|deprecated|no longer|permanent",
    r"too (?:long|large|big|short|small|many|few)|exceed|out of (?:range|bounds)|by zero",
    r"(?:cannot|can't|may not) be (?!reached|completed|processed|established|loaded|retrieved)",
    r"(?:does ?n[o']t|do not) (?:match|add up|belong|accept|have)",
    r"mismatch|incorrect|unprocessable",
    r"(?:failed to|could not|cannot|unable to) parse|parse error|no module named|command not found",
    r"(?:name|type|value|attribute|import|indentation|key|index|zero division) error",
)
_NO_RETRY = _any_of(r"(?:do not|don't|not|non)[ -]?retry|retry(?:ing)? will not|permanent")
_INVITATION = _any_of(r"(?<!and )(?:try again|retry)\b(?! with| using)")
_NAMED_ARGUMENT = _any_of(
    r"((?:unknown|unexpected|invalid|missing|required) (?:argument|parameter|field)):? \w++"
)


def cause_of(message: str, arguments: Iterable[str]) -> Cause:
    """The cause that an error's words point to. Any sign that waiting may help wins."""
    for value in arguments:  # an error that echoes "Time Out magazine" is no time-out
        if len(value) > 3:
            message = message.replace(value, " it ")
    message = _NAMED_ARGUMENT.sub(r"\1", message)
    message = _NAMES.sub(" it ", message.replace(_STOCK_ADVICE, ""))
    message = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|_", " ", message)
    statuses = {int(first or second) for first, second in _STATUS.findall(message)}
    if _NO_RETRY.search(message):
        return Cause.LASTING
    if statuses & _PASSING_STATUSES or _PASSING.search(message):
        return Cause.PASSING
    is_bad_input = bool(statuses & _LASTING_STATUSES or _BAD_INPUT.search(message))
    if _INVITATION.search(message) and not is_bad_input:
        return Cause.UNKNOWN
    if 404 in statuses or _ABSENT.search(message):
        return Cause.ABSENT
    return Cause.LASTING if is_bad_input or _REFUSED.search(message) else Cause.UNKNOWN


@dataclass(frozen=True, slots=True)
class Failure:
    message: str
    cause: Cause

    @property
    def is_refusal(self) -> bool:
        """Whether the call surely had no effect. One that timed out may have gone through."""
        return self.cause in (Cause.ABSENT, Cause.LASTING)


def failure_of(call: ToolCall) -> Failure | None:
    """The failure that a call's result reports, or None."""
    if call.result is None or call.result.is_error is False:
        return None
    text, is_flagged = call.result.text.strip(), bool(call.result.is_error)
    if len(text) > _MAX_CHARS and not is_flagged:
        return None
    message = _json_error(text, call) or _text_error(text)
    if not is_flagged and (not message or _is_content(call, text)):
        return None
    message = (message or text)[:_HEAD_CHARS]
    return Failure(printable(message, 120) or "an error", cause_of(message, texts_in(call)))


def as_table(text: str) -> Any:
    """A result written as JSON or as a Python literal; None if it is neither."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        if len(text) > _MAX_CHARS or not text.startswith(("{", "[")):
            return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return json.loads(json.dumps(ast.literal_eval(text)))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None


def _text_error(text: str) -> str:
    return _traceback_error(text) or _plain_error(text)


def _json_error(text: str, call: ToolCall) -> str:
    table = as_table(text) if text.startswith("{") and len(text) <= _MAX_CHARS else None
    if not isinstance(table, dict):
        return ""
    fields = {str(key).lower(): value for key, value in table.items()}
    if wrapped := _wrapped_error(fields):
        return wrapped
    outcomes = [fields.get(key) for key in ("success", "ok")]
    # JSON-RPC numbers its replies; any other id belongs to a record about an error.
    payload = list(filter(None, map(fields.get, _PAYLOAD_KEYS)))
    only_echoes = "status" not in fields and all(value in texts_in(call) for value in payload)
    has_payload = payload and "jsonrpc" not in fields and not only_echoes
    if has_payload or any(outcome is True for outcome in outcomes):
        return ""
    status = str(fields.get("status", "error")).lower()
    if re.fullmatch(rf"[23]\d\d|ok|success\w*|completed|done|{_UNDER_WAY}", status):
        return ""
    statuses = [str(fields[key]) for key in _STATUS_KEYS if key in fields]
    codes = [f"HTTP {code}" for code in statuses if re.fullmatch(r"[45]\d\d", code)]
    said = [words for key in _MESSAGE_KEYS for words in _words(fields.get(key))]
    has_failed = (
        fields.get("error") is True
        or any(_words(fields.get(key)) for key in ("error", "errors", "error_message"))
        or any(outcome is False for outcome in outcomes)
        or ("status" in fields and status in _FAILED)
        or (codes and (said or fields.keys() & set(_STATUS_KEYS[:-1])))
    )
    if fields.get("retryable") is True or fields.get("retry_after"):
        said.append("retryable")
    return ": ".join([*codes[:1], *said]) or "an error" if has_failed else ""


def _wrapped_error(fields: dict[str, Any]) -> str:
    """An error inside MCP's result, a shell's record, or an object that holds nothing else."""
    if fields.get("iserror") is True or fields.get("is_error") is True:
        return ": ".join(_words(fields.get("content"))).removeprefix("text: ") or "an error"
    texts = [value.strip() for value in fields.values() if isinstance(value, str) and value.strip()]
    is_wrapper = len(fields) == 1 and fields.keys() <= {"result", "output", "detail", "message"}
    if len(texts) == 1 and (is_wrapper or any(map(fields.get, _EXIT_KEYS))):
        return _text_error(texts[0])
    return ""


def _words(value: Any) -> list[str]:
    if isinstance(value, str):
        return [] if value.strip().lower() in _NO_ERROR else [value]
    if isinstance(value, list):
        return [words for item in value[:3] if not isinstance(item, list) for words in _words(item)]
    if not isinstance(value, dict):
        return []
    parts = [part for part in value.values() if isinstance(part, str | int)]
    codes = [f"HTTP {value[k]}" for k in _STATUS_KEYS if value.get(k) in range(400, 600)]
    retry = ["retryable"] if value.get("retryable") is True or value.get("retry_after") else []
    return codes[:1] + [words for part in parts for words in _words(part)] + retry


def _traceback_error(text: str) -> str:
    """A traceback's exception line. The source lines above it say nothing of the cause."""
    if _TRACEBACK not in text[:100] or _LOG_LINE.search(text):
        return ""
    lines = _EXCEPTION_LINE.findall(text.rpartition(_TRACEBACK)[2][-_HEAD_CHARS:].strip("\n"))
    raised = [line for line in lines if re.match(r"[\w.]*(?:Error|Exception|Timeout)\b", line)]
    return str([*lines, *raised][-1]).strip() if lines else ""


def _plain_error(text: str) -> str:
    if _BARE.fullmatch(text):
        return text
    if not _OPENING.match(text):
        return ""
    first, _, rest = text.partition("\n")
    is_brief = text.count("\n") < _MAX_LINES or first.startswith(("HTTP/", "<"))
    is_message = is_brief or _FRAMEWORK.match(text) or "validation error" in text[:_HEAD_CHARS]
    return text if is_message and not _LOG_LINE.search(rest) else ""


def _is_content(call: ToolCall, text: str) -> bool:
    """Whether the agent asked for these words: it read a log, or searched for the error."""
    values = [value.strip() for value in texts_in(call)]
    if any(len(value) > 6 and text.lower().startswith(value[:60].lower()) for value in values):
        return True
    reads_logs = {"log", "logs"} & {*name_words(call.name)} or any(map(_LOG_FILE.search, values))
    is_about_the_call = any(len(value) > 3 and value in text for value in values)
    return bool(reads_logs) and not is_about_the_call and not text.startswith("{")
