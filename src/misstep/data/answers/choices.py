"""Multiple choice: the options that a problem lists, and the letters that a reply picks."""

import re
from dataclasses import dataclass
from functools import lru_cache

from misstep.core.text import CORRECTION
from misstep.data.answers.normal_form import unstyled, without_markup
from misstep.data.answers.wording import (
    IS_UNTRUE,
    REJECTION,
    UNASSERTED,
    Mention,
    qualification,
    words_between,
)

MAX_OPTIONS_CHARS = 20_000
"""Options are sought this far from the end of a problem."""

_OPTION = re.compile(
    r"\\(?:text|math)\w*\s?\{\s?\(([A-J])\)[\\ ]*\}|\(([A-Ja-j])\)|（([A-J])）"
    r"|(?<![^\s*：])([A-J])(?:[.):](?![A-Za-z]\.)|[、．])|^([a-j])[.)] ",
    re.MULTILINE,
)
_NAME = (
    r"(?i:(?:the )?(?:final |correct )?(?:answer|option|choice|letter)s?(?: choice)?(?: is)?|选项)"
)
_LETTER = r"(?:[(\[] ?[A-Ja-j] ?[)\]]|[A-J](?![A-Za-z\d_^'’])\)?)"
_JOINT = rf"(?:[ ,;、/&]|and|or|maybe|perhaps|possibly|either|[和或与]|\\q?quad|{_NAME})"
_ONLY_LETTERS = re.compile(rf"(?:{_JOINT}|[:{{}}\\]|(?i:both)|{_LETTER})++(?:选?项)?")
_HEDGE = re.compile(r"\b(?:or|maybe|perhaps|possibly|either)\b|[/或]")
_LEADING = re.compile(
    rf"(?:{_NAME}[ :]*\(?(?P<named>[A-J])\b\)?"
    r"|[(\[] ?(?P<bracketed>[A-Ja-j]) ?[)\]](?= |[.:,]|$|\d)"
    r"|(?P<bare>[A-J])(?: ?[.):、](?![A-Za-z]\.)| [-—] (?=\w\w|\d|\(|\w [a-z]{2})|—"
    r"|,(?= [a-z]{2})| (?=is (?:correct|right|the))"
    r"| (?=\(|-?\d|\\(?:q?quad|[dt]?frac|sqrt))))"
    r"(?:[ .:,—]|- |\\q?quad)*"
)
_TRAILING = re.compile(
    rf"(?:[ ,;]+\(? ?(?:{_NAME}|i\.e\.,?|→|⇒|\\[Rr]ightarrow|\\implies)"
    r"[ :]*\(?(?P<named>[A-J])\)? ?\)?"
    r"| \( ?(?P<bracketed>[A-J]) ?\)|, (?P<bare>[A-J]))$"
)
_ALTERNATIVE = re.compile(
    rf"(?:\b(?:or|maybe|perhaps|possibly|also|be)|或) ?(?:{_NAME} )?\(?([A-J])\)?"
    r"(?=$|[.,;:)]| (?:is|too|-?\d|\())|(?<![^ ,])(?<!not )\(([A-J])\)(?![\w-])"
    r"|(?<![^ ,(])([A-J])(?:[.)] | (?:is also|could|might|may)\b"
    r"| (?:is|seems) (?:equally|(?:just )?as|\w+ too)\b| (?:also )?(?:works|fits)\b)"
)
_PICK = r"(?:\(([A-J])\)|(?<![A-Za-z\d])([A-J])(?![A-Za-z\d'’^=]| =))"
_KIND = r"(?:answer choice|option|choice|answer|letter|statement|alternative)"
_ENDORSEMENT = re.compile(
    rf"(?i:\b(?:correspond(?:s|ing) to|match(?:es|ing)|agrees with|consistent with|closest to"
    rf"|is|it['’]s|be|gives|given (?:by|in)|listed (?:as|in)|so|thus|hence|therefore|i\.e\."
    r"|namely)[ ,]+"
    rf"(?:the )?{_KIND}|[(→⇒] ?{_KIND}"
    rf"|\b(?:choose|select|pick|go with|going with|I(?:['’]d| would)? (?:say|guess))(?: {_KIND})?"
    rf"|\b(?:correct|right|best|closest|matching) (?:{_KIND}|one|match)"
    rf"(?: is:?| would be|:)(?: {_KIND})?"
    rf"|(?:故|应该?|所以|因此|本题|综上|可知|(?<![^\s，,。；∴]))选择?"
    rf"|对应选项|正确的?(?:选项)?[是为])[ :：]*{_PICK}"
    rf"|(?i:\b(?:correspond(?:s|ing) to|matches)) \(([A-J])\)"
    rf"|{_PICK}(?: is (?:the )?(?:correct|right|best|answer)\b(?! angle)| ?选?项?正确)"
)
_MORE = re.compile(
    rf"\)?(?:(?: ?(?:[,、/和或]|and\b|or\b|maybe\b|perhaps\b))++ ?(?:{_NAME} )?"
    r"\(?[A-J](?![A-Za-z\d'’])(?! (?!and|are)[a-z]{3}| is| =)\)?)*+"
)
_LABELLED_LINE = re.compile(
    r"^[ \t>#*-]*+(?:(?i:option|choice) )?"
    r"(?:\(([A-J])\)|([A-J])(?:\**[.):](?![A-Za-z]\.)|\**$| [–—-] ))(?P<rest>.*)",
    re.MULTILINE,
)
_CLOSING_LETTER = re.compile(r"(?i:\b(?:is|it['’]s|thus|so|hence|therefore)),? \(?([A-J])[). ]*\Z")
_BOLD = re.compile(r"\*\*(?:(?i:option|choice) )?\(?([A-J])(?:[.):] [^*\n]{1,200}|[.)])?\*\*")


@dataclass(frozen=True, slots=True)
class Choice:
    """The letters that an answer picks."""

    letters: frozenset[str]
    rest: str = ""
    """What stands beside the letter, such as the option's value."""
    is_hedged: bool = False


@lru_cache(maxsize=64)
def options_in(problem: str) -> dict[str, str]:
    """The text of each option by its letter, from the last list that runs A, B and on."""
    problem = problem[-MAX_OPTIONS_CHARS:]
    labels = _last_list(problem)
    ends = [*(label.start() for label in labels[1:]), len(problem)]
    return {
        _letter(label): re.sub(
            r"(?:\\q?quad|\\\\|[\s,;$*])+$",
            "",
            problem[label.end() : end].strip().split("\n")[0][:500],
        ).strip("* ")
        for label, end in zip(labels, ends, strict=False)
    }


def without_options(problem: str) -> str:
    problem = problem[-MAX_OPTIONS_CHARS:]
    return problem[: labels[0].start()] if (labels := _last_list(problem)) else problem


def _last_list(problem: str) -> list[re.Match[str]]:
    best: list[re.Match[str]] = []
    run: list[re.Match[str]] = []
    for label in _OPTION.finditer(problem):
        place = ord(_letter(label)) - ord("A")
        if place == len(run) and (not run or label.lastindex == run[0].lastindex):
            run.append(label)
            best = run if len(run) >= max(len(best), 2) else best
        elif place == 0 and (len(run) < 2 or label.lastindex == run[0].lastindex):
            run = [label]
    return best


def _letter(match: re.Match[str]) -> str:
    return next(filter(None, match.groups())).upper()


def read_choice(written: str, options: dict[str, str]) -> Choice | None:
    """The letters of an answer such as `B`, `(B) 12`, `12 J (option B)` or `B and C`."""
    if not re.search(r"[A-JＡ-Ｊ]|\([a-j]\)", written) and not (options and len(written) == 1):
        return None
    text = unstyled(without_markup(written.replace("（", " ("))).replace("**", "")
    is_run = (text.isupper() or len(text) == 1) and len(set(text)) == len(text)
    if is_run and set(text.upper()) <= set(options):
        return Choice(frozenset(text.upper()))
    label = _LEADING.match(text)
    rest = text[label.end() :] if label else ""
    if label and rest and rest == unstyled(without_markup(options.get(_letter(label), ""))):
        return Choice(frozenset(_letter(label)), rest)  # which may be "Both A and B"
    if _ONLY_LETTERS.fullmatch(text):
        letters = re.findall(r"(?<![A-Za-z])[A-Ja-j](?![A-Za-z])", text)
        hedged = _HEDGE.search(text) is not None and len(set(letters)) > 1
        return Choice(frozenset(map(str.upper, letters)), "", hedged) if letters else None
    if not label and (label := _TRAILING.search(text)):
        rest = text[: label.start()]
    if not label or (options and _letter(label) not in options):
        return None
    letter = _letter(label)
    place = text.rindex(label[label.lastindex or 0], 0, label.end())
    if qualification(text, Mention(letter, place, place + 1)) == "denied":
        return Choice(frozenset(), rest, is_hedged=True)
    beyond = rest.replace(unstyled(without_markup(options.get(letter, ""))), "")
    beyond = re.split(r"\b(?:(?<!if )not|unlike|rather than)\b", beyond)[0]
    alternatives = {_letter(alternative) for alternative in _ALTERNATIVE.finditer(beyond)}
    alternatives.update(re.findall(r"\b[A-J]\b", _more(text, place + 1)))
    alternatives = alternatives.intersection(options or alternatives) - {letter}
    hedged = bool(alternatives) and _HEDGE.search(beyond) is not None
    return Choice(frozenset({letter, *alternatives}), rest, hedged)


def endorsed_in(text: str) -> str | None:
    """The letters that prose such as "this matches option B" settles on."""
    text = words_between(text, 0, len(text)).replace("（", "(").replace("）", ")")
    picks: list[str] = []
    position = 0
    for found in _ENDORSEMENT.finditer(text):
        if UNASSERTED.search(text[max(found.start() - 40, 0) : found.start()]):
            continue
        if REJECTION.match(text, found.end()):
            continue
        if CORRECTION.search(text, position, found.start()) and picks:
            picks = picks if " is " in found[0][:8] or "正确" in found[0] else []
        picks.append(_letter(found) + _more(text, found.end()))
        position = found.end()
    return ", ".join(dict.fromkeys(picks)) or None


def refuted_in(line: str) -> str | None:
    """The letters that a line calls false, unless it goes on to choose one."""
    words = words_between(line, 0, len(line))
    if re.search(r"\b(?:choose|select|pick|answer)\b|选", words):
        return None
    picks = [pick for pick in re.finditer(_PICK, words) if IS_UNTRUE.match(words, pick.end())]
    return ", ".join(_letter(pick) for pick in picks) or None


def _more(text: str, position: int) -> str:
    """The letters that are listed after the one that ends there, as in "B or C"."""
    more = _MORE.match(text, position)
    return re.sub("[()]", "", more[0]) if more else ""


def displayed_in(text: str) -> str | None:
    """The option that a reply ends on, or sets on a line of its own or in bold."""
    ending = words_between(text, len(text) - 80, len(text))
    if (last := _CLOSING_LETTER.search(ending)) and not UNASSERTED.search(ending[: last.start()]):
        return last[1]
    lines = list(_LABELLED_LINE.finditer(text))
    closing = [line for line in lines if line.start() > text.rfind("\n\n")]
    if closing and not closing[-1]["rest"].strip("* ") and all(x["rest"] for x in closing[:-1]):
        return _letter(closing[-1])
    standing = [line for line in closing or lines if not REJECTION.search(line["rest"])]
    if len(standing) == 1:
        return f"({_letter(standing[0])}) {standing[0]['rest'].strip('* ')}".strip()
    if closing:
        return ", ".join(map(_letter, standing)) or None
    bold = [
        _letter(found)
        for found in _BOLD.finditer(text)
        if not UNASSERTED.search(text[max(found.start() - 40, 0) : found.start()])
        and not REJECTION.search(text[found.end() : found.end() + 25].partition(". ")[0])
        and qualification(text, Mention(found[1], found.start(), found.end())) != "denied"
    ]
    return bold[0] if len(set(bold)) == 1 else None
