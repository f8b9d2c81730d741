"""The value that a reply or a sentence concludes with, where nothing marks it.

The choice never looks at the reference: a reply that names several values gets one try.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, pairwise
from unicodedata import normalize

from misstep.core.maths import SHORT_WORDS, singular
from misstep.core.text import find_regions
from misstep.data.answers.normal_form import TEXT_COMMAND, Answer, unstyled, without_markup
from misstep.data.answers.wording import (
    COUNTED,
    GUESS,
    MAX_QUESTION_CHARS,
    NEGATION,
    Mention,
    companions,
    find_mentions,
    is_rate_of,
    qualification,
    qualifiers,
    signed,
    words_between,
)

MAX_MENTIONS = 60
"""How many of a reply's last values are looked at."""
MAX_SHORT_REPLY_CHARS = 500
MAX_PARTS = 6
MAX_ASIDES = 4
"""How many closing sentences may be passed over as remarks."""

PROSE = re.compile(
    r"(?<![\\A-Za-z{])(?!sqrt|sin|cos|tan|log|exp|and|inf|gcd|lcm|mod)[A-Za-z]{3,}|[\u4e00-\u9fff]"
)
_STYLED = re.compile(rf"{TEXT_COMMAND} ?\{{([^{{}}]*)\}}")
_SENTENCE_END = re.compile(
    r"[.!?](?=[\s*<]|$)|\.(?:\$\$?|\\[)\]])|[。\n]| (?=(?:Therefore|So|Thus|Hence|Now),? )"
)
_BREAKDOWN = re.compile(r"\b(?:of which|of whom|including|consisting of|made up of)\b|因为|其中")
_ASIDE = re.compile(r"\b(?:because|since|given that|assuming)\b|, as\b|\((?!or\b)")
_REMAINS = {"left", "remain", "remaining"}
_WHO = re.compile(r"\b(?:Who|Which|(?<=, )(?:who|which))\b[^.?]{0,200}\?")
_NAME = re.compile(r"\b[A-Z][a-z]{2,}\b")
_NOUN = re.compile(r" (?:are |were )?([a-z]{3,})")
_REMARK = re.compile(
    r"\W*(?:(?:to |let(?: me|['’]s| us) )?(?:double.)?(?:check|verify)\b|verification|note\b"
    r"|(?:this|that)(?: is|['’]s) because|because|(?:this|that) (?:includes|(?:took|needed) only))",
    re.IGNORECASE,
)
_CONCLUDES = re.compile(
    r"\b(?:so|thus|hence|therefore|then|now|after|finally|left|remain\w*|leav\w+|total|altogether"
    r"|answer|result|wait|actually|gives?|means|together|combined|all)\b|=",
    re.IGNORECASE,
)
_CONDITION = re.compile(
    r"\b(?:in|for|after|over|on|per|with|when|at|from|of|if|to|by|the|an?|all|each|every|her|his"
    r"|their|those|these|first|last|next|within|during|than|across|among|and|or"
    r"|(?:after|before|by|from) \w+ing)[ (]*$",
    re.IGNORECASE,
)
_QUESTION = re.compile(r"\b(?:how|what|find|calculate|compute)\b[^.?]{0,200}", re.IGNORECASE)
_NUMERAL = re.compile(r"\d[\d,]*(?:\.\d+)?")
_MONTH = (
    r"(?:Jan(?:uary)?|Feb(?:ruary)?|Mar(?:ch)?|Apr(?:il)?|May|June?|July?|Aug(?:ust)?"
    r"|Sep(?:t|tember)?|Oct(?:ober)?|(?:Nov|Dec)(?:ember)?)"
)
_CALENDAR = re.compile(rf"\b(?:{_MONTH}|(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day)\b", re.I)
_DATE = re.compile(r"\b(?:\d\d?([/.-])\d\d?\1\d{4}|\d{4}([/.-])\d\d?\2\d\d?|\d\d/\d\d/\d\d)\b")
_CODE = re.compile(r"\b(?:[a-z]+-)?\d[\d,]*-(?!dimension)[a-z]{7}[\w,-]*\b|\b(?:[A-Z][a-z]?)+\d\w*")
"""A name with digits in it, such as 2-methylpentane or B12."""
_LABEL = re.compile(
    rf"{_DATE.pattern}|{_CODE.pattern}|\b{_MONTH}\.? \d\d?(?:st|nd|rd|th)?\b(?:,? \d{{4}})?"
    rf"|\b\d\d?(?:st|nd|rd|th)? (?:of )?{_MONTH}\b(?:,? \d{{4}})?"
)
_DIRECTIONS = (
    (r"increas\w*|rise|gain|profit|more|higher|up(?:wards?)?|above|surplus",
     r"decreas\w*|reduction|fall|drop|loss|less|fewer|lower|down(?:wards?)?|below|deficit"),
    ("left(?:wards?)?", "right(?:wards?)?", "up(?:wards?)?", "down(?:wards?)?"),
    ("north", "south", "east", "west", "north-?east", "north-?west", "south-?east", "south-?west"),
    ("clockwise", "(?:counter|anti)-?clockwise"),
    ("before|earl(?:y|ier)|ago", "after|later?"),
    ("faster|older|longer|taller|heavier", "slower|younger|shorter|lighter"),
    ("bce?", "ad|ce"),
)  # fmt: skip
_HEADING = re.compile(
    r"[$*]*(?: (?!in )[a-z/]+)? (?:to the (?:left|right)|(?<=units )(?:left|right|up|down)"
    r"|(?:in|de)crease|north|south|east|west|profit|loss|gain)\b"
)
_FILLERS = {"about", "approximately", "around", "exactly", "only", "roughly", "total", "answer"}


@dataclass(frozen=True, slots=True)
class Stated:
    """A value as a sentence states it, with any words that deny, bound or change it."""

    value: str
    """One value, or several joined by commas or by "or"."""
    qualification: str | None = None
    before: str = ""
    after: str = ""

    @classmethod
    def of(cls, text: str, mentions: Sequence[Mention], index: int, problem: str) -> "Stated":
        offered, joint = companions(text, mentions, index, problem)
        value = joint.join((with_unit if offered[1:] else _result)(text, one) for one in offered)
        for mention in (offered[0], offered[-1]):
            if kind := qualification(text, mention):
                return cls(value, kind, *qualifiers(text, mention))
        return cls(value)

    def __str__(self) -> str:
        return (
            f"{self.before} ${self.value}$ {self.after}".strip()
            if self.qualification
            else self.value
        )


def stated_value(answer: str, problem: str) -> Stated | None:
    """The value of a wordy answer such as "she makes $18 a day". None if it has no words."""
    read = Answer.read(answer)
    if read.number:
        return None
    statement = _as_prose(answer)
    is_wordy = PROSE.search(unstyled(read.text)) or re.search(r"\d.* (?:to|or so) ?|\?", read.text)
    if not is_wordy or not (mentions := find_mentions(statement)):
        return None
    if mentions[0].text == answer.strip("$ "):
        return None
    leads = not words_between(statement, 0, mentions[0].start).strip() and not mentions[0].is_name
    is_subject = re.search(r"\b(?:is|are|equals|makes|gives)\b|=", statement[mentions[0].end :])
    is_remark = re.match(r"[^,;(]{0,30}[,;(]", statement[mentions[0].end :])
    if leads and (is_remark or not is_subject) and not qualification(statement, mentions[0]):
        return Stated.of(statement, mentions, 0, problem)
    return Stated.of(
        statement, mentions, _pick(statement, mentions, range(len(mentions)), problem), problem
    )


def new_values(answer: str, problem: str) -> list[str]:
    """The values in a wordy answer, without those that the problem gives."""
    statement, given = _as_prose(answer), _numerals(problem)
    values = [_result(statement, one) for one in find_mentions(statement) if not one.is_name]
    return [value for value in dict.fromkeys(values) if value not in given]


def same_label(reference: str, given: str) -> bool | None:
    """Whether a date or a name with digits is the one given. None if the values must decide."""
    wanted, found = (
        re.sub(r"[_{}]|:00", "", normalize("NFKC", unstyled(without_markup(one))))
        for one in (reference, given)
    )
    if not re.search(r"\d", wanted) or not re.search(r"[A-Za-z]{2}|\d[/.-]\d+[/.-]", wanted):
        return None
    if _point_apart(wanted.lower(), found.lower()):
        return False
    if date := _DATE.fullmatch(wanted):
        return _tokens(date[0]) == [token for token in _tokens(found) if token.isdigit()]
    if not re.fullmatch(r"[\w ,.:'-]+", wanted) or Answer(wanted).number:
        return None
    expected, tokens = _tokens(wanted), _tokens(found)
    if len(expected) > MAX_PARTS or re.search(r"\b(?:is|are|was|were|has|have|had)\b", wanted):
        return None
    is_plain = not (GUESS.search(found) or NEGATION.search(found))
    has_digits = [sorted(t for t in one if not t.isalpha()) for one in (expected, tokens)]
    missing, extra = set(expected) - set(tokens), set(tokens) - set(expected)
    if _CALENDAR.search(wanted) and not _words(_CALENDAR.sub("", wanted)):
        return is_plain and not missing and has_digits[0] == has_digits[1]
    if _CODE.search(wanted):
        if wanted.replace(" ", "") == found.replace(" ", ""):
            return True
        return is_plain and has_digits[0] == has_digits[1] and not (missing and extra)
    if not wanted[0].isupper() or wanted.split()[0].lower() not in expected[:1]:
        return None
    if found[-1:].isdigit():  # what follows the number may be a unit, and left out
        missing &= set(_tokens(re.split(r"\d", wanted)[0]))
    has_other_words = any(map(str.isalpha, missing)) and any(map(str.isalpha, extra))
    return False if has_other_words and PROSE.search(Answer.read(given).plain) else None


def _tokens(label: str) -> list[str]:
    label = _CALENDAR.sub(lambda name: f"{name[0][:3]}name", label)
    words = re.findall(r"\d[\d,]*-[a-z]{7}[\w-]*|\w+", label.lower())
    words = [re.sub(r"^0*(\d+)(?:st|nd|rd|th)?$", r"\1", word) for word in words]
    return [word for word in words if word not in SHORT_WORDS and word not in _FILLERS]


def _point_apart(first: str, second: str) -> bool:
    """As "20% increase" and "20% decrease" do."""
    for ways in _DIRECTIONS:
        one, other = (
            {way for way in ways if re.search(rf"(?<![\w\\-])(?:{way})(?![\w-])", text)}
            for text in (first, second)
        )
        if one and other and not one & other:
            return True
    return False


def in_full(value: str, line: str) -> str:
    """`value` with the date or name that it is a part of, or with its direction."""
    for label in reversed(list(_LABEL.finditer(line))):
        if value in label[0] and value not in line[label.end() :] + line[: label.start()]:
            return label[0]
    place = line.rfind(value)
    heading = _HEADING.match(line, place + len(value)) if place >= 0 else None
    return value + heading[0].lstrip("$*") if heading else value


def _as_prose(answer: str) -> str:
    """`\\text{not } 54` as `not $54$`."""
    if find_regions(answer)[:1] and not re.fullmatch(r"\$[^$]*\$", answer):
        return answer
    pieces = _STYLED.split(answer.strip("$"))
    if len(pieces) == 1 or any(one.count("{") != one.count("}") for one in pieces):
        return answer
    formulas = [without_markup(piece) for piece in pieces[::2]]
    pieces[::2] = [f"\\({one}\\)" if re.search(r"\w", one) else one for one in formulas]
    return " ".join(pieces)


def named_in(reply: str, problem: str) -> str | None:
    """The name with which a reply's last or first sentence answers "who" or "which"."""
    if not (questions := _WHO.findall(problem[-MAX_QUESTION_CHARS:])):
        return None
    question = questions[-1]
    names: set[str] = {name for name in _NAME.findall(problem) if name.lower() not in SHORT_WORDS}
    names -= {"Which", "Who", *(() if " or " in question else _NAME.findall(question))}
    sentences = [one for one in _SENTENCE_END.split(reply) if one.strip(" *")]
    for sentence in (*sentences[-1:], *sentences[:1]):
        named: set[str] = names.intersection(_NAME.findall(sentence))
        is_plain = not re.search(rf"(?i)\d|\b(?:or|if|let|need)\b|{NEGATION.pattern}", sentence)
        if len(named) == 1 and is_plain and len(_words(question) & _words(sentence)) > 1:
            return named.pop()
    return None


def concluded_in(reply: str, problem: str) -> Stated | None:
    """The value of the last sentence that has one and is no remark on an earlier one."""
    mentions = find_mentions(reply)[-MAX_MENTIONS:]
    sentences = _sentences(reply, mentions)
    last = next(sentences, None)
    if last is None:
        return None
    if _opens_with_answer(reply, mentions, problem):
        return Stated.of(reply, mentions, 0, problem)
    chosen = last
    for earlier in islice(sentences, MAX_ASIDES):
        if not _is_remark(reply, mentions, chosen, earlier, problem):
            break
        chosen = earlier
    return Stated.of(reply, mentions, _pick(reply, mentions, chosen.places, problem), problem)


@dataclass(frozen=True, slots=True)
class _Sentence:
    text: str
    places: range
    """Which of the reply's mentions it holds."""


def _sentences(text: str, mentions: Sequence[Mention]) -> Iterator[_Sentence]:
    """Those that hold a mention, the last first."""
    stop, end = len(mentions), len(text)
    for place in reversed(range(len(mentions))):
        gap_start = _before_closer(text, mentions[place - 1]) if place else 0
        breaks = list(_SENTENCE_END.finditer(text, gap_start, mentions[place].start + 1))
        if breaks or not place:
            start = breaks[-1].end() if breaks else 0
            closing = _SENTENCE_END.search(text, _before_closer(text, mentions[stop - 1]), end)
            yield _Sentence(text[start : closing.start() if closing else end], range(place, stop))
            stop, end = place, start


def _before_closer(text: str, mention: Mention) -> int:
    """A full stop may stand inside a formula's delimiters."""
    has_stop = text.endswith((".$", ".$$", r".\]", r".\)"), 0, mention.end)
    return text.rindex(".", 0, mention.end) if has_stop else mention.end


def _is_remark(
    reply: str, mentions: Sequence[Mention], sentence: _Sentence, earlier: _Sentence, problem: str
) -> bool:
    held = [mentions[place] for place in sentence.places]
    if any(qualification(reply, one) == "denied" for one in held):
        return False
    if _REMARK.match(sentence.text) or all(one.is_name for one in held):
        return True
    if _CONCLUDES.search(sentence.text):
        return False
    whole = _result(reply, mentions[_pick(reply, mentions, earlier.places, problem)])
    return _add_up(held, whole) and not (
        (_asked_words(problem) - _words(earlier.text)) & _words(sentence.text)
    )


def _opens_with_answer(reply: str, mentions: Sequence[Mention], problem: str) -> bool:
    """Whether a short reply answers at once, in the question's words, and goes on about others."""
    first, last = mentions[0], mentions[-1]
    stop = _SENTENCE_END.search(reply, first.end)
    if len(reply) > MAX_SHORT_REPLY_CHARS or not stop or first is last:
        return False
    opening, rest = reply[: stop.start()], reply[stop.end() :]
    given = _numerals(problem)
    if mentions[1].start < stop.start() or "=" in opening or given & _numerals(first.text):
        return False
    if _CONCLUDES.search(rest) or any(qualification(reply, one) for one in mentions):
        return False
    if companions(reply, mentions, 0, problem)[0][1:]:
        return False
    asked = _asked_words(problem)
    if asked & _REMAINS and not _words(opening) & _REMAINS:
        return False
    is_total = re.search(r"\b(?:in all|total|altogether)\b", opening) is not None
    answers = len(asked & _words(opening)) + is_total > 0 and not (
        asked - _words(opening)
    ) & _words(rest)
    is_about_others = (
        _add_up(mentions[1:], first.text)
        or given & _numerals(last.text)
        or re.match(r"\W*(?:Of|Among) (?:th[eoa]\w+|which)", rest)
    )
    return bool(answers and is_about_others)


@lru_cache(maxsize=16)
def _numerals(text: str) -> frozenset[str]:
    return frozenset(numeral.strip(",") for numeral in _NUMERAL.findall(text))


def _add_up(parts: Sequence[Mention], whole: str) -> bool:
    if not 1 < len(parts) <= MAX_PARTS:
        return False
    total, *numbers = (Answer.read(one).number for one in (whole, *(part.text for part in parts)))
    return total is not None and all(numbers) and sum(n.value for n in numbers if n) == total.value


def _pick(text: str, mentions: Sequence[Mention], places: range, problem: str) -> int:
    """Which of a sentence's mentions is its point."""
    if len(places) == 1:
        return places[0]
    left = [place for place in places if not mentions[place].is_name] or list(places)
    denied = [place for place in left if qualification(text, mentions[place]) == "denied"]
    left = _outside_asides(text, mentions, [place for place in left if place not in denied] or left)
    if left[1:] and is_rate_of(text, mentions[left[-2]], mentions[left[-1]], problem):
        left.pop()
    chosen = _most_pointed(text, mentions, left, problem)
    value = _result(text, mentions[chosen])
    return next(
        (place for place in denied if place > chosen and mentions[place].text == value), chosen
    )


def _most_pointed(text: str, mentions: Sequence[Mention], places: list[int], problem: str) -> int:
    """The one in bold, or that counts what was asked for, or the last that is no condition."""
    bold = [place for place in places if text.endswith("**", 0, mentions[place].start)]
    if len(bold) == 1:
        return bold[0]
    computes = any(
        re.search(r"\d.*[-+*/×x].*=", mentions[place].text[:200]) for place in places[:-1][-3:]
    )
    while len(places) > 1 and _is_condition(text, mentions[places[-1]], problem, computes):
        places.pop()
    if not (asked := COUNTED.search(problem)) or any("=" in mentions[one].text for one in places):
        return places[-1]
    nouns = [_NOUN.match(text, mentions[place].end) for place in places]
    counted = [
        k for k, noun in enumerate(nouns) if noun and singular(noun[1]) == singular(asked[1])
    ]
    if len(counted) == 1 and all(nouns[counted[0] :]):
        end = mentions[places[-1]].end
        if not _CONCLUDES.search(text, mentions[places[counted[0]]].end, end + 20):
            return places[counted[0]]
    return places[-1]


def _outside_asides(text: str, mentions: Sequence[Mention], places: list[int]) -> list[int]:
    """Without what stands in brackets, in a clause of "because", or in a breakdown."""
    kept, closer = places[:1], ""
    for position, (before, place) in enumerate(pairwise(places), 1):
        gap = words_between(text, mentions[before].end, mentions[place].start)
        parts = [mentions[one] for one in places[position : position + MAX_PARTS + 1]]
        lists_parts = re.search("[:—]", gap) and _add_up(parts, mentions[before].text)
        if lists_parts or _BREAKDOWN.search(gap):
            break
        if aside := _ASIDE.search(gap):
            closer, gap = r"\)" if aside[0] == "(" else r"[,;]|\bso\b", gap[aside.end() :]
        if closer and re.search(closer, gap):
            closer = ""
        if not closer:
            kept.append(place)
    return kept


def _is_condition(text: str, mention: Mention, problem: str, follows_sum: bool) -> bool:
    """As the 4 is in "34 hours in 4 weeks", where the problem speaks of 4 weeks."""
    before = words_between(text, mention.start - 30, mention.start)
    if (
        len(mention.text) > len("x = 1")
        and not mention.text[0].isdigit()
        and mention.text in problem
    ):
        return True
    if "=" in mention.text:
        return bool(re.search(r"\b(?:when|at|if) $", before) and re.match(r"\w ?=", mention.text))
    if re.search(
        r"\b(?:for|in|over|during|of) (?:the|all|those|these) (?:\w+ )?$|\bout of $", before
    ):
        return True
    numerals = _numerals(mention.text)
    if not numerals or not numerals <= _numerals(problem):
        return False
    return bool(follows_sum or _CONDITION.search(before)) and not re.search(
        r"(?:total of|comes to) $", before
    )


def _result(text: str, mention: Mention) -> str:
    """What a line of plain arithmetic comes to."""
    working, _, result = mention.text.rpartition("=")
    is_plain = text.startswith(mention.text[:9], mention.start)
    has_unknown = re.search("[a-z]", re.sub(r"(?<=[\d ])x(?= ?[$\d])|^\s*[a-z]\s*$", "", working))
    if working and is_plain and not has_unknown and Answer.read(result).number:
        return result.strip()
    return signed(text, mention)


def with_unit(text: str, mention: Mention) -> str:
    """A value with the unit that follows it, so that "90 minutes or 1.5 hours" is one answer."""
    value = _result(text, mention)
    word = re.match(" [a-z]+", text[mention.end : mention.end + 20])
    return value + word[0] if word and Answer.read(value + word[0]).unit else value


def _asked_words(problem: str) -> set[str]:
    questions = _QUESTION.findall(problem[-MAX_QUESTION_CHARS:])
    return _words(questions[-1]) - {"many", "much", "what"} if questions else set()


def _words(text: str) -> set[str]:
    return {
        singular(word) for word in re.findall("[a-z]{3,}", text.lower()) if word not in SHORT_WORDS
    }
