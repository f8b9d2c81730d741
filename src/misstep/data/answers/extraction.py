"""Finding the final answer in a reply, or in a trace.

The answer keeps the words that deny, bound or hedge a value, such as `18 or 20`, so that the grader
sees them. An agent's run gives its answer in its last turn, and never in a working tool's input.
"""

import json
import re
from contextlib import suppress

from misstep.core import Step, ToolCall, Trace
from misstep.core.text import (
    INTERJECTION,
    Box,
    find_regions,
    joined,
    last_boxes,
    reply_of,
    reply_of_steps,
)
from misstep.data.answers.choices import (
    displayed_in,
    endorsed_in,
    options_in,
    read_choice,
    refuted_in,
    without_options,
)
from misstep.data.answers.normal_form import Answer
from misstep.data.answers.sentences import PROSE, Stated, concluded_in, in_full, named_in, with_unit
from misstep.data.answers.wording import (
    ASKS_FOR_UNTRUE,
    DENIED_ANSWER,
    DISOWNED,
    MAX_QUESTION_CHARS,
    WITHDRAWAL,
    Mention,
    as_asked,
    asks_for_one_value,
    asks_yes_or_no,
    companions,
    find_mentions,
    opening_verdict,
    qualification,
    with_suffix,
    words_between,
)
from misstep.data.layouts.agents.text_calls import finishing_calls
from misstep.data.layouts.names import canonical

MAX_TAIL_CHARS = 20_000
"""A final answer is sought this far from the end."""
MAX_CONCLUSION_CHARS = 3_000
"""An answer that nothing marks is first sought in the paragraphs this far from the end."""
MAX_MARKERS = 8
MAX_BARE_REPLY_CHARS = 40
NEARBY_CHARS = 300

_MARKER = re.compile(
    r"(?=[<#*答故]|\b[abcr]|^)(?:"  # only saves time
    r"(?P<tag><answer>)|(?P<hashes>(?<!#)####(?!#))|^[ \t]*(?P<letter>(?-i:A):)"
    r"|\banswers?\b[* \t\"]{0,4}(?::|[–—=]|(?<= )- )"
    r"|\b(?:answers?|(?:correct|best|right) (?:option|choice)s?)(?: to (?:the|this) \w{1,20})?\**"
    r" (?:is|are|(?:would|should|must|will) be|seems to be)\b"
    r"(?! (?:not|wrong|(?:in)?correct|right|indeed\.)):?"
    r"|^[#* \t]{1,10}(?:(?:final )?answer|(?:最终)?答案)[* \t]*$|\*\*(?:final )?answer\*\*"
    r"|答案\**(?:应该?|就)?(?:[是为选]\**[:：]?|[:：】])|故选择?[:：]?|答[:：])",
    re.IGNORECASE | re.MULTILINE,
)
_MARKER_CLUE = re.compile(
    "w(?<=[sSſ]w)[eE]|W[eE][rR]|p(?<=[oO]p)[tT]|P[tT]|c[hH][oO]|C[hH][oO]|####|A:|答|故选"
)
"""A part of every marker. Each branch opens with a fixed character, which makes a search quick."""
_MAX_LEAD_CHARS = 20
"""How much of a marker can stand before its clue. Only `A:` may be indented by more."""
_NOT_A_CLAIM = re.compile(
    r"(?:(?:check|verify|confirm)(?:ing)?|if|whether|suppose|unless"
    r"|(?:wrong|incorrect|tempting|naive))(?: that)?(?: (?:our|the|this|my))? \Z",
    re.IGNORECASE,
)
_LEAD_IN = re.compile(
    r"(?:[\s:：]|\*\*|[–—-] (?=[(*A-J])|(?:therefore|thus|then|simply|indeed|just)\b,?)*", re.I
)
_WORKING = re.compile(r"Let(?:['’]s| me| us)\b|To (?:find|solve|determine)\b|First,|We need\b")
_STATEMENT_END = re.compile(
    rf"\.(?=\s|\*\*|<|$)|[\n。]|</answer>|<\|\w+\|>|, (?:{INTERJECTION})\b"
    r"|, I(?: (?:believe|think|reckon)|['’]d say)(?=[.!*]|$)"
    r"|(?:[,;]? | \()(?:because|since|which|(?<!just )(?<!is )as(?! well)|(?<!or )so)\b"
)
_STEP_NUMBER = re.compile(r"^[#* \t]{0,8}step ?\d{1,4}\**[:.)](?!\d)\**", re.I | re.MULTILINE)
_NOT_PROSE = re.compile(r"<<[^<>\n]{1,200}>>|\[asy\](?:[^[]|\[(?!/?asy\]))*+\[/asy\]")
"""GSM8K's calculator marks, and MATH's drawings."""
_GIVING_UP = re.compile(r"\bI(?:'m| am| do| don|\s?can| give| have no)|\b[Ll]et me\b")
_LETTER = re.compile(r"(?<![A-Za-z])[A-J](?![A-Za-z])")
_OF_THE_ANSWER = re.compile(
    r"(?:(?:answer|result)(?: is|:)|答案)[^.,\n]*$"
    r"|\bit(?: is|['’]s) (?:half of|twice|double|(?:less|more|greater) than) $",
    re.IGNORECASE,
)
_SUPPOSES = re.compile(r"\b(?:if|had|suppose|without|otherwise)\b", re.IGNORECASE)
_OPERAND = r"\d++(?:\.\d+)?"
_OPERATOR = r" ?(?:[-+−×÷/]|\*(?!\*)|\\(?:times|cdot|div)) ?"
_OPERATION_BEFORE = re.compile(
    rf"(?:(?P<binary>(?<![\w.])(?<!Step )(?:{_OPERAND}{_OPERATOR})+)|(?<![\w)}}:-])[-−]"
    rf"|\\[dt]?frac\{{(?:{_OPERAND}\}}\{{)?|\\sqrt\{{)\Z"
)
_OPERATION_AFTER = re.compile(
    rf"(?:(?! - \d+ [a-z]){_OPERATOR}{_OPERAND}|\^{_OPERAND}|\^\{{-?{_OPERAND}\}})*+"
)
_CLOSER = re.compile(r"[ .]*(?:\$\$?|\\[)\]])")


def final_answer(solution: str, *, problem: str = "") -> str | None:
    """The answer that a reply marks as final, or else the choice or value that it ends on."""
    answer, rest = _marked(solution[-MAX_TAIL_CHARS:], problem)
    return answer or _as_asked(_unmarked(rest, problem), problem)


def marked_answer(text: str, *, problem: str = "") -> str | None:
    """What the last `\\boxed`, `####`, `A:`, `<answer>` or "the answer is" introduces."""
    return _marked(text[-MAX_TAIL_CHARS:], problem)[0]


def has_boxed_answer(text: str) -> bool:
    return bool(joined(last_boxes(text[-MAX_TAIL_CHARS:])))


def _as_asked(answer: str | None, problem: str) -> str | None:
    if not answer or answer.isdigit():
        return answer
    return as_asked(answer, without_options(problem))


def _marked(text: str, problem: str) -> tuple[str | None, str]:
    """The marked answer; or None, with the text that follows whatever was withdrawn."""
    boxes = last_boxes(text)
    if boxes[1:] and asks_for_one_value(problem):
        boxes = last_boxes(text, is_single=True)
    box_end = boxes[-1].end if boxes else 0
    if "<answer>" in text and re.search(r"<answer>\s*</answer>\s*$", text[-NEARBY_CHARS:]):
        return None, ""
    has_box = bool(joined(boxes))
    answer, end = _after_marker(text, box_end, has_box, problem)
    if not answer and has_box:
        answer, end = _boxed(text, boxes, problem), box_end
    if not (answer := _as_asked(answer, problem)):
        return None, text[box_end:]
    rest = text[end:]
    if len(rest) < len("(B)"):
        return answer, ""
    words = words_between(rest, 0, NEARBY_CHARS)
    is_about_another = (
        re.search(r"\d.*\b(?:not|unlike|than)\b", answer[:NEARBY_CHARS]) and "which" in words[:9]
    )
    if not is_about_another and (withdrawal := WITHDRAWAL.match(words)):
        return None, words[withdrawal.end() :] if len(rest) <= NEARBY_CHARS else rest
    for denial in DENIED_ANSWER.finditer(rest):
        denied = find_mentions(rest[denial.end() : denial.end() + 100])
        if denied and Answer.read(denied[0].text).text == Answer.read(answer).text:
            return None, rest[denial.start() :]
    if _picks_a_letter(answer) or not _LETTER.search(rest := rest[:MAX_CONCLUSION_CHARS]):
        return answer, ""
    letter = endorsed_in(rest) or (displayed_in(rest) if options_in(problem) else None)
    return _labelled(letter, answer) if letter else answer, ""


def _labelled(letter: str, value: str) -> str:
    """Both, since the reference may be either."""
    return f"({letter}) {value}" if len(letter) == 1 else letter


def _picks_a_letter(answer: str) -> bool:
    return len(answer) < NEARBY_CHARS and bool(
        re.fullmatch("[A-J]+", answer) or read_choice(answer, {})
    )


def _find_markers(text: str, position: int) -> list[re.Match[str]]:
    """The matches of `_MARKER`, which is slow, and so is tried only on lines with a clue."""
    markers: list[re.Match[str]] = []
    while clue := _MARKER_CLUE.search(text, position):
        line = text.rfind("\n", 0, clue.start())
        start = max(line + 1, position, 0 if clue[0] == "A:" else clue.start() - _MAX_LEAD_CHARS)
        position = text.find("\n", clue.start()) + 1 or len(text)
        markers += _MARKER.finditer(text, start, position)
    return markers


def _after_marker(text: str, start: int, has_box: bool, problem: str) -> tuple[str | None, int]:
    """The last statement that words introduce as the answer, and where it ends."""
    markers = _find_markers(text, start)[-MAX_MARKERS:]
    while markers:
        marker = markers.pop()
        rest, before = text[marker.end() :], text[max(marker.start() - 40, 0) : marker.start()]
        before = before[max(before.rfind("\n"), before.rfind(".")) + 1 :]  # in this sentence
        if (marker["hashes"] or marker["letter"]) and _is_heading(rest):
            continue
        if _NOT_A_CLAIM.search(before) or (marker["letter"] and re.search("^B:", rest, re.M)):
            continue
        first, last = _statement(text, marker.end())
        stated = text[first:last].strip()
        if (has_box or markers) and "would" in marker[0] and _is_supposed(text, marker, stated):
            continue
        if not stated.strip("*$ ") or _opens_working(stated, text, marker, problem):
            continue
        # After a box, a remark such as "this answer is in lowest terms" must not replace it.
        if has_box and PROSE.search(stated) and not _is_value(stated, problem):
            continue
        if markers and (alternative := _just_before(text, markers[-1], marker, problem)):
            is_alternative = _is_value(stated, problem) and alternative != stated
            stated = f"{alternative} or {stated}" if is_alternative else stated
        stated = _with_alternatives(stated, text[last : last + NEARBY_CHARS], problem)
        return f"not {stated}" if DISOWNED.search(before) else stated, last
    return None, 0


def _is_supposed(text: str, marker: re.Match[str], stated: str) -> bool:
    """As in "if 20 were sold, the answer would be 64"."""
    before = text[max(marker.start() - NEARBY_CHARS, 0) : marker.start()]
    sentence = re.split(r"[.!?]\s|\n", before)[-1] + stated
    return bool(
        _SUPPOSES.search(sentence)
        and re.search(r"\b(?:were|had|was|instead|\w+ed)\b", sentence, re.I)
    )


def _just_before(text: str, earlier: re.Match[str], marker: re.Match[str], problem: str) -> str:
    """The value that the same marker gave a moment ago, with nothing said in between."""
    if earlier[0] != marker[0] or marker.start() - earlier.end() > MAX_BARE_REPLY_CHARS:
        return ""
    stated = re.sub(
        r"(?:</answer>)?[\s.*]*(?:[Tt]he (?:final )?)?$", "", text[earlier.end() : marker.start()]
    )
    return stated.strip() if _is_value(stated.strip(), problem) and not PROSE.search(stated) else ""


def _opens_working(stated: str, text: str, marker: re.Match[str], problem: str) -> bool:
    """Whether "Answer:" heads a whole solution, and not its result."""
    if _WORKING.match(stated):
        return True
    if not marker[0].endswith(":") or not stated[0].isupper():
        return False
    line = text[max(marker.start() - 9, 0) : marker.end()].rpartition("\n")[2]
    is_label = re.fullmatch(r"(?i)[#* ]*answer\**:", line) and re.match(
        r"[A-Z]\S+ (?:\S+ )?[a-z]", stated
    )
    if not is_label or _is_value(stated, problem):
        return False
    rest = text[marker.end() + len(stated) :]
    return "=" in rest or len(re.findall(r"\d+", rest)) > 2


def _is_value(stated: str, problem: str) -> bool:
    if len(stated) > NEARBY_CHARS:
        return False
    return bool(Answer.read(stated).number or read_choice(stated, options_in(problem)))


def _is_heading(rest: str) -> bool:
    """Markdown also starts a heading with `####`, but a final answer has little after it."""
    line, _, following = rest.strip().partition("\n")
    if not following.strip() or (len(line) < NEARBY_CHARS and Answer.read(line).number):
        return False
    return bool(PROSE.search(line) or line.endswith(":"))


def _statement(text: str, start: int) -> tuple[int, int]:
    """The span from `start` to the end of the sentence or line, formulas kept whole."""
    lead_in = _LEAD_IN.match(text, start)
    start = lead_in.end() if lead_in else start
    rest = text[start:]
    regions = iter(find_regions(rest))
    region = next(regions, None)
    for stop in _STATEMENT_END.finditer(rest):
        while region and region.end <= stop.start():
            region = next(regions, None)
        if not region or stop.start() < region.start:
            return start, start + stop.start()
    return start, len(text)


def _with_alternatives(answer: str, after: str, problem: str, *, only_offered: bool = False) -> str:
    """`answer`, and what the text goes on to offer beside it: "18. Or maybe 20."."""
    if not after.strip(" .\n$"):
        return answer
    is_choice = _picks_a_letter(answer)
    if is_choice:
        after = re.sub(r"(?<![\w(])\**([A-J])\**(?=[.,!?]|$| is| too)", r"(\1)", after)
    own = Mention(answer, 0, 0)
    offered, joint = companions(after, [own, *find_mentions(after)], 0, problem)
    if not offered[1:] or ((only_offered or is_choice) and joint != " or "):
        return answer
    alternatives = [one for one in offered[1:] if qualification(after, one) != "denied"]
    return joint.join(with_unit(after, one) for one in (own, *alternatives))


def _boxed(text: str, boxes: list[Box], problem: str) -> str:
    """The boxes' contents, with what the words around them do to those."""
    if len(boxes) == 1 and (formula := _operated_on(text, boxes[0])):
        return formula
    closer = _CLOSER.match(text, boxes[-1].end)
    box = with_suffix(
        text, Mention(joined(boxes), boxes[0].start, closer.end() if closer else boxes[-1].end)
    )
    kind = qualification(text, box)
    # "She needs more than \boxed{4}" may answer what was asked, and "the answer is" so may not.
    lead_in = words_between(text, box.start - 50, box.start)
    if kind == "denied" or (kind and _OF_THE_ANSWER.search(lead_in)):
        return str(Stated.of(text, [box], 0, problem))
    if re.search(r"\bnegative $", lead_in) and Answer.read(box.text[:NEARBY_CHARS]).number:
        return f"-{box.text}".removeprefix("--")
    if re.search(r"\bor (?:maybe |perhaps |possibly )?$", lead_in):
        before = text[max(box.start - NEARBY_CHARS, 0) : box.start].rstrip("$\\([ ")
        mentions = [*find_mentions(before), Mention(box.text, len(before), len(before))]
        if re.search(r"(?i)\b(?:either|maybe|perhaps|possibly|answer|could|might)\b", lead_in):
            return str(Stated.of(before + " ", mentions, len(mentions) - 1, problem))
    return _with_alternatives(
        box.text, text[box.end : box.end + NEARBY_CHARS], problem, only_offered=True
    )


def _operated_on(text: str, box: Box) -> str | None:
    """The arithmetic that a box is only a part of, unless it fills a blank in an equation."""
    lead_in = text[max(box.start - MAX_BARE_REPLY_CHARS, 0) : box.start]
    before = _OPERATION_BEFORE.search(lead_in)
    opening, rest = before[0] if before else "", text[box.end : box.end + NEARBY_CHARS]
    closer = re.match(rf"\}}(?:\{{{_OPERAND}\}})?", rest) if opening.endswith("{") else None
    if opening.endswith("{") and not closer:
        return None
    after = _OPERATION_AFTER.match(rest, closer.end() if closer else 0)
    closing = rest[: after.end()] if after else ""
    is_right_side = re.search(r"\d ?= ?$", lead_in.removesuffix(opening))
    if rest[len(closing) :].lstrip().startswith("=") or (
        before and before["binary"] and is_right_side
    ):
        return None
    if not opening + closing:
        return None
    is_atom = Answer.read(box.content[:NEARBY_CHARS]).number and not box.content.startswith("-")
    return opening + (box.content if is_atom else f"({box.content})") + closing


def _unmarked(text: str, problem: str) -> str | None:
    text = _NOT_PROSE.sub("", _STEP_NUMBER.sub("", text)).strip()
    if not text:
        return None
    ending = text[text.rfind("\n\n", 0, max(len(text) - MAX_CONCLUSION_CHARS, 0)) + 1 :]
    last_line = text.rpartition("\n")[2]
    if (verdict := opening_verdict(text)) and asks_yes_or_no(problem) and not options_in(problem):
        return verdict
    question = without_options(problem)[-MAX_QUESTION_CHARS:] if options_in(problem) else ""
    if ASKS_FOR_UNTRUE.search(question) and (refuted := refuted_in(last_line[-NEARBY_CHARS:])):
        return refuted
    letter = endorsed_in(ending) if _LETTER.search(ending) else None
    if options_in(problem) and (letter := letter or displayed_in(ending)):
        return letter
    if not problem and not letter and "\n" not in ending and (shown := displayed_in(ending)):
        return shown
    if not letter and (name := named_in(ending, problem)):
        return name
    if stated := concluded_in(ending, problem) or concluded_in(text[: -len(ending)], problem):
        if stated.value.count("(") > stated.value.count(")") + stated.value.count("]"):
            return None  # cut off inside a formula
        return (
            _labelled(letter, str(stated))
            if letter
            else in_full(str(stated), last_line[-NEARBY_CHARS:])
        )
    if letter:
        return letter
    if _GIVING_UP.search(last_line):
        return None
    return last_line if len(last_line) <= MAX_BARE_REPLY_CHARS else None


_FINISHING = {"finish", "answer", "submit", "final_answer", "submit_answer", "final_result"}
_ANSWER_KEYS = ("answer", "final_answer", "result", "response")
_SIGN_OFFS = ("", "TERMINATE")
"""The second is how one of AutoGen's agents ends the chat."""


def trace_answer(trace: Trace) -> str | None:
    """A trace's final answer: the marked one, or else the last formula, number or choice."""
    return _handed_in(trace) or final_answer(_concluding_text(trace), problem=trace.problem)


def marked_trace_answer(trace: Trace) -> str | None:
    """A trace's final answer, if a marker or a finishing call states it."""
    return _handed_in(trace) or marked_answer(_concluding_text(trace), problem=trace.problem)


def is_finishing(call: ToolCall) -> bool:
    """Whether the call hands in an answer, and does no work."""
    return canonical(call.name) in _FINISHING


def _handed_in(trace: Trace) -> str | None:
    turn = _last_turn(trace) if trace.is_agent_run else None
    for call in reversed([*turn.calls, *finishing_calls(turn.text)]) if turn else ():
        if is_finishing(call) and (given := _submitted(call)):
            return marked_answer(given) or given
    return None


def _concluding_text(trace: Trace) -> str:
    if not trace.is_agent_run:
        return reply_of_steps(trace.steps)
    turn = _last_turn(trace)
    return reply_of(turn.prose, opened=turn.is_thinking) if turn else ""


def _last_turn(trace: Trace) -> Step | None:
    return next((s for s in reversed(trace.steps) if s.text.strip() not in _SIGN_OFFS), None)


def _submitted(call: ToolCall) -> str:
    """Of several arguments, only one that is named as the answer counts."""
    value = None if call.takes_json else call.arguments
    with suppress(ValueError, RecursionError):
        value = json.loads(call.arguments, parse_int=str, parse_float=str)
    if isinstance(value, dict):
        named = [value[key] for key in _ANSWER_KEYS if key in value] or list(value.values())
        value = named[0] if len(named) == 1 else None
    if isinstance(value, list) and not call.takes_json:
        value = call.arguments
    return str(value).strip() if isinstance(value, str | bool) else ""
