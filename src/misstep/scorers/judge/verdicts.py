"""From a judge's reply to a `Verdict`: its rating, word or P(Yes), its critique, and votes."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from misstep.core import Verdict
from misstep.scorers.judge.questions import NoAnswer, Reply

_FLAGS = re.IGNORECASE | re.MULTILINE
_OPENERS = r"""(?:[*_`"'$\[({]|\\boxed|\\text(?:bf)?|\\[(\[]){0,12}"""
_CLOSERS = r"""(?:[*_`"'$\])}.!]|\\[)\]]){0,12}"""
_COLON = (
    rf"""[*_"']{{0,3}}(?: ?\([^()\n]{{1,20}}\))?[*_ ]{{0,3}}[:=：>][*_]{{0,3}}\s{{0,9}}{_OPENERS}"""
)
_ALONE = rf"(?:^|(?<=[.!] ))[ \t]{{0,9}}{_OPENERS}"

_NUMBER = r"(?>[-−]?(?:\d{1,9}(?:[.,]\d{1,20})?|\.\d{1,20})(?:e-?\d{1,2})?)(?!\d)"
# Not the start of a range or a sum: `0 to 1`, `0-1`, `1 + 2`.
_RATING = (
    rf"({_NUMBER})(?:\** ?(?:/|\(?out of|of) ?({_NUMBER})| ?\\?(%))?+"
    r"(?! ?(?:to|or|[-–+×/]) ?\.?\d)"
)
_LABEL = r"(?<![a-z])(?:score|rating|verdict)"
LABELLED_RATING = re.compile(rf"{_LABEL}{_COLON}{_RATING}", _FLAGS)
BARE_RATING = re.compile(rf"\A\s{{0,9}}{_OPENERS}{_RATING}{_CLOSERS}\s{{0,9}}\Z", _FLAGS)
_STEP = r"(?:(?:this|the) step|step \d{1,6}+)"
_RATES = r"\bI(?:['’]d| would| will)? (?:rate|give|score|assign)"
_INTRODUCTIONS = (
    # This takes in the labelled form, so `a score of 1` is seen to repeat a trace's `Score: 1`.
    rf"(?:{_LABEL}|\b(?:grade|correctness|reward)(?=\W?:))(?: (?:for|of) {_STEP})?"
    rf"(?:{_COLON}|(?: is| of| would be| [-–—])? {_OPENERS})",
    rf"{_RATES} (?:it|(?:the \w{{1,20}} of )?{_STEP}|this) (?:an? |as |at )?{_OPENERS}",
    rf"(?:{_RATES}|\b{_STEP} (?:scores|deserves|is rated)) (?:an? )?{_OPENERS}(?=[01]\.\d)",
    rf"\b(?:probability|chance) that {_STEP} is (?:correct|right|valid)(?: is|:) {_OPENERS}",
)
_SPOKEN_RATING = re.compile(rf"(?:{'|'.join(_INTRODUCTIONS)}){_RATING}", _FLAGS)
_BOXED_RATING = re.compile(rf"\\boxed ?\{{ ?{_OPENERS}{_RATING} ?\}}", _FLAGS)
_REMARK = r"(?:(?<=\.\d)|(?<=\.\d\d))(?:(?: [-–—]|[.:,]) | \(| (?-i:(?=[A-Z][a-z])))[a-z]{2}"
_LONE_RATING = re.compile(rf"{_ALONE}{_RATING}{_CLOSERS}(?=[ \t\r]*$|{_REMARK})", _FLAGS)
RATING_FORMS = (LABELLED_RATING, _LONE_RATING, _SPOKEN_RATING, _BOXED_RATING)
_SCALES = (1, 5, 10, 100)
_SCALE_NAMED = re.compile(
    r"(?:\(|scale (?:of|from) )(?:[01] ?(?:[-–]|to)|out of) ?(\d{1,9})[^.\n]{0,40}\Z", _FLAGS
)

_PASSES = ("positive", "correct", "yes", "pass", "passes")
_FAILS = ("negative", "incorrect", "no", "fail", "fails", "wrong")
# In ASCII, or `POSİTİVE` would match whatever the case, and then not be among the passes.
_WORD = rf"((?a:{'|'.join(_PASSES + _FAILS)}))(?![ \t]{{0,3}}[^\W_]|/)"  # not `no errors`
_WORD_LABEL = r"(?<![a-z])(?:verdict|judge?ment)"
_LABELLED_WORD = re.compile(rf"{_WORD_LABEL}(?:{_COLON}| is {_OPENERS}){_WORD}", _FLAGS)
_BOXED_WORD = re.compile(rf"\\boxed ?\{{ ?{_OPENERS}{_WORD}", _FLAGS)
_LONE_WORD = re.compile(rf"{_ALONE}{_WORD}{_CLOSERS}[ \t\r]*$", _FLAGS)
STEP_WORD = re.compile(rf"\bstep ?\d{{1,6}}{_COLON}{_WORD}", _FLAGS)
WORD_FORMS = (_LABELLED_WORD, _BOXED_WORD, _LONE_WORD)

# What comes just before something that only looks like a verdict.
_LOOKED_BACK = 200
_IN_A_FIX = re.compile(r"\bfix\**:(?:(?![.!;|]\W? )[^\n])*\Z", _FLAGS)
_IN_A_RESULT = re.compile(
    r"(?:=|\b(?:answer|result|value|equals|gives|gets?|should be)\b(?: is| must be)?)"
    r"[^\w.!]{0,12}\Z",
    _FLAGS,
)
_SOMEONES = re.compile(r"(?:\b(?:his|her|their)|(?<!step)['’]s)(?: \w{1,20})? \Z", _FLAGS)

_QUESTION = re.compile(
    r"[^.!?\n]{0,200}[?？]|\b(?:whether|if there)\b[^.!?\n]*|[^\n:]{1,200}:\s*\Z", _FLAGS
)
_ASKS_IF_SOUND = re.compile(
    r"(?:\A\W*(?:so,? )?(?:is|does)|whether) "
    r"(?:it|this|(?:(?:this|the) )?(?:step|solution)(?: \d+)?)"
    r"(?: is)? (?:correct|right|valid|sound|pass(?:es)?)\W*\Z"
    r"|\b(?:verdict|judge?ment|conclusion|answer)\W*\Z",
    _FLAGS,
)
_ASKS_FOR_RATING = re.compile(r"\b(?:score|rat(?:e|ing)|probab|chance|likely)", _FLAGS)
_MAX_QUESTION_GAP = 1_000

_MIN_MASS = 0.01
"""With less probability on Yes and No together, the judge is not answering the question."""


ASK_FOR_FIX = 'If it fails, add a line that starts with "Fix:" and says how to put it right.'

_FIX = re.compile(
    r"(?:^|(?<=[.!] ))[ *#-]{0,5}(?:suggested )?(?:fix|suggestion)\**:\**\s*(.*?)(?=\n\s*\n|\Z)",
    re.IGNORECASE | re.MULTILINE | re.DOTALL,
)
_NO_FIX = re.compile(
    r"\W*(?:(?:none|n/?a|nothing|no fix|not needed)(?: is)?(?: needed)?\W*)?", re.I
)
_JSON_CRITIQUE = ("critique", "reason", "reasoning", "explanation", "analysis")
_BEFORE_VERDICT = re.compile(r"(?:[*_]{0,3}(?<![a-z])final )?[*_`$#\[( \t]{0,12}\Z", re.IGNORECASE)
_AFTER_VERDICT = re.compile(r"[*_`$\])}.! \t]*")
_REASON_CHARS = 300


def read_rating(reply: Reply) -> tuple[float, re.Match[str]] | None:
    """The rating from 0 to 1, and where it stands. One that is out of range is unreadable."""
    match = reply.last(*RATING_FORMS, unless=is_working)
    if match is None or answers_own_question(match):
        return None
    number, scale = number_and_scale(match)
    scale = 1 if scale is None else scale
    if scale not in _SCALES or not 0 <= (rating := number / scale) <= 1:
        return None
    return abs(rating), match


def number_and_scale(rating: re.Match[str]) -> tuple[float, float | None]:
    """A rating's number, and what it is out of if the judge says so."""
    number, out_of, percent = rating.groups()
    if out_of is None and (named := _SCALE_NAMED.search(_before(rating, 1))):
        out_of = named[1]
    return _as_float(number), 100 if percent else _as_float(out_of) if out_of else None


def read_word(reply: Reply) -> tuple[float, re.Match[str]] | None:
    """1 for a pass and 0 for a fail, with the place where it stands."""
    match = reply.last(*WORD_FORMS, unless=is_working)
    return None if match is None or answers_own_question(match) else (word_score(match), match)


def answers_own_question(match: re.Match[str], start: int = 0) -> bool:
    """Whether a Yes, a No or a bare number replies to something that the judge asked itself.

    "Is there a slip? Yes" is no pass. Only the question whether the step passes keeps the meaning.
    """
    before = match.string[max(start, match.start() - _MAX_QUESTION_GAP) : match.start()]
    is_rating = match.re in (_LONE_RATING, _BOXED_RATING)
    if not (is_rating or match[1].lower() in ("yes", "no")):
        return False
    if is_rating or match.re not in (_LONE_WORD, _BOXED_WORD):
        # These answer a question only if they come right after it.
        before = before.rstrip(" \t\r\n*_$")
        if not before.endswith(("?", "？")):
            return False
    if not (asked := _QUESTION.findall(before)):
        return False
    is_apt = _ASKS_IF_SOUND.search(asked[-1]) or (is_rating and _ASKS_FOR_RATING.search(asked[-1]))
    return not is_apt


def word_score(match: re.Match[str]) -> float:
    return float(match[1].lower() in _PASSES)


def probability_of_yes(top_tokens: Mapping[str, float]) -> float | None:
    """P(Yes) / (P(Yes) + P(No)), each summed over its spellings."""
    mass = {"yes": 0.0, "no": 0.0}
    for token, logprob in top_tokens.items():
        if (word := token.strip(" \t\n▁Ġ").lower()) in mass:
            mass[word] += math.exp(min(logprob, 0))
    total = mass["yes"] + mass["no"]
    return mass["yes"] / total if total >= _MIN_MASS else None


def is_working(match: re.Match[str]) -> bool:
    """Whether it is part of the analysis or the fix, as in `the answer is \\boxed{1}`."""
    text, before = match.string, _before(match)
    is_lone = match.re in (_LONE_RATING, _LONE_WORD)
    if is_lone and text.find("\n", 0, match.start()) >= 0 and text.find("\n", match.end()) >= 0:
        return True
    if is_lone or match.re in (_BOXED_RATING, _BOXED_WORD):
        return bool(_IN_A_RESULT.search(before) or _IN_A_FIX.search(before))
    return bool(_SOMEONES.search(before) or _IN_A_FIX.search(before))


def _before(match: re.Match[str], group: int = 0) -> str:
    return match.string[max(match.start(group) - _LOOKED_BACK, 0) : match.start(group)]


def _as_float(text: str) -> float:
    return float(text.replace(",", ".").replace("−", "-"))


def opinion(score: float, text: str, verdict: tuple[int, int] | None = None) -> Verdict:
    """A verdict with the critique and fix in `text`. `verdict` is the span that gave `score`."""
    if fields := _json_fields(text):
        critique = next((fields[key] for key in _JSON_CRITIQUE if key in fields), "")
        fix = fields.get("fix") or fields.get("suggestion", "")
    else:
        critique, fix = _without(text, verdict), ""
        if fixes := list(_FIX.finditer(critique)):
            critique, fix = (
                critique[: fixes[-1].start()] + critique[fixes[-1].end() :],
                fixes[-1][1],
            )
    critique, fix = critique.strip(), "" if _NO_FIX.fullmatch(fix) else fix.strip()
    return Verdict(score, reason=_conclusion(critique), critique=critique, suggestion=fix)


def vote(opinions: Sequence[Verdict | NoAnswer]) -> Verdict:
    """The mean of the votes that could be read, in the words of the one nearest to it."""
    verdicts = [one.verdict if isinstance(one, NoAnswer) else one for one in opinions]
    scores = {i: one.score for i, one in enumerate(verdicts) if one.score is not None}
    if len(verdicts) == 1 or not scores:
        return verdicts[0]
    mean = fmean(scores.values())
    nearest = min(scores, key=lambda i: abs(scores[i] - mean))
    parts = {f"vote {number}": one.score for number, one in enumerate(verdicts, 1)}
    return replace(verdicts[nearest], score=mean, parts=parts)


def vote_in_groups(opinions: Sequence[Verdict | NoAnswer], votes: int) -> list[list[Verdict]]:
    """A list of one verdict for each run of `votes` opinions."""
    return [[vote(opinions[i : i + votes])] for i in range(0, len(opinions), votes)]


def _without(text: str, span: tuple[int, int] | None) -> str:
    if span is None:
        return text
    before, after = text[: span[0]], text[span[1] :]
    before = before[:-40] + _BEFORE_VERDICT.sub("", before[-40:], count=1)
    after = _AFTER_VERDICT.sub("", after, count=1).lstrip("-–—:, ")
    return f"{before.rstrip()}\n\n{after.lstrip()}"


def _json_fields(text: str) -> dict[str, str]:
    """The fields of a reply that is one JSON object; those that are not text are blank."""
    try:
        value = json.loads(text.strip("` \n").removeprefix("json"))
    except (ValueError, RecursionError):
        return {}
    items = value.items() if isinstance(value, dict) else ()
    return {key.lower(): item if isinstance(item, str) else "" for key, item in items}


def _conclusion(critique: str) -> str:
    """The last sentences of a critique, since an analysis ends with what it found."""
    flat = " ".join(critique.split())
    if len(flat) <= _REASON_CHARS:
        return flat
    tail = flat[-_REASON_CHARS:]
    return tail.partition(". ")[2] or f"…{tail[1:]}"
