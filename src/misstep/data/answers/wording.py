"""The numbers and formulas in a text, and what the words around them do to them.

Words may deny a value, bound it, change it, or offer another beside it.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from misstep.core.maths import singular
from misstep.core.text import (
    CHINESE_RETRACTION,
    INTERJECTION,
    MAX_GAP_CHARS,
    RETRACTION,
    find_regions,
)
from misstep.data.answers.normal_form import SCALES

_GROUPED = r"[1-9]\d{0,2}(?:(?:,|\{,\}|,\\! ?|\\,|[ '\xa0\u202f\u2009])\d{3})+(?!\d)"
_DECIMAL_COMMA = r"(?:\d{1,3}(?:[. ]\d{3}){1,6}|\d++),\d{1,2}(?!,?\d)"
_NUMBER = (
    rf"(?:\\?[$€£¥])?(?:{_DECIMAL_COMMA}|(?:{_GROUPED}|\d++)(?:\.\d+)?|(?<![\w)])\.\d+)"
    r"(?:[eE][-+]?\d{1,3}\b)?"
)
_LETTER = r"(?<![A-Za-z'’])(?![aAI] [a-z]{2})[A-Za-z](?![A-Za-z'’])"
_ITEM = r"(?=[-−+]?(?:[\d\\π√∞]|[a-z]\b))[^\s,;()\[\]]{1,40}+"
_PIECE = (
    rf"[(\[] ?{_ITEM}(?: ?[,;] ?{_ITEM})++ ?[)\]]|{_NUMBER}|{_LETTER}"
    r"|\\[A-Za-z]+(?:\[\d\])?|\\[{}]"
    r"|(?<![A-Za-z])(?:sqrt|sin|cos|tan|log|ln|exp|gcd|lcm|abs)(?=[(_^])|(?<=[\d*/])pi\b"
    r"|\{(?:[^{}\n]|\{(?:[^{}\n]|\{[^{}\n]*+\})*+\})*+\}|[()π√∞⁰¹²³⁴-⁹⁻°]|\^-?|_(?=[\d{a-z])"
    r"|!(?=[\d)/*]| [-+*/=×])|\\?%"
)
_JOINT = (
    r" ?(?:[-+−–/×÷·±=≈≤≥≠∪]|[<>!]=|<(?![/|a-z]{2})|>|\*(?!\*)"
    r"|\\(?:times|cdot|div|pm|[lg]eq?|neq?|approx|cup|in)\b) ?[-−]?"
    r"|(?<=[\w)])\*\*(?=[\d(])|(?<=\d):(?=\d)|(?<=[\d)%]) [xX] (?=[$\d(])|(?<=\d) (?=\d+/\d)"
    r"| (?=\\[a-z]{2})"
)
_FORMULA = re.compile(
    rf"(?<![A-Za-z\d^])(?:(?<![)*])[-−±]|(?<=\*\*)[-−])?(?:{_PIECE})++"
    rf"(?:(?:{_JOINT}|(?<=\()[-−])(?:{_PIECE})++)*+"
)
_IS_MATHS = re.compile(r"[\d\\π√∞]|.[=+^<>≤≥].|^\([A-J]\)$")
_QUANTITY = re.compile(rf"([-−]?{_NUMBER})[mgsLlhkcpJNVW]")
_UNIT = re.compile(r"[a-zA-Z](?:/[a-z])?\^\{?-?\d\}?")
MULTIPLIERS = (*SCALES, "dozen", "halves", "thirds", "fourths", "fifths", "tenths", "hundredths")
_MULTIPLIER = re.compile(rf"\**\s?({'|'.join(MULTIPLIERS)})(?![a-z])")
_PERCENT = re.compile(
    r"(?:[$*\s]|\\[,)\] ]|\\text\{){0,8}+(?:\\?%|％|per ?cent(?:age)?\b(?! point)|pct\b)"
)
_NAME = re.compile(
    r"(?!\\(?:pi|infty|emptyset|varnothing|text)|[A-Z]?[a-z]{3})(?:[^\d=<>+π∞-]|_\{?\d+)*+"
)
_PREDICATE = re.compile(r"(?:\b(?:is|are)|[:：是为]|\n\n)[\s*]*\Z")
_SUBJECT = re.compile(r"[ *]*[\w=]")
_ROWS = re.compile(r"\\(?:begin|end)\{(?:align|eqnarray|gather|equation|split)\w*\*?\}")
_STAGE = re.compile(r"\\(?:Rightarrow|Longrightarrow|implies|iff)(?![a-z])(?:\s|\\q?quad)*")


class Mention(NamedTuple):
    """A number or formula in a text."""

    text: str
    start: int
    end: int
    """With `start`, the span of the text and its delimiters."""
    is_name: bool = False
    """Whether it only names a thing, as `k`, `f(x)` or `\\triangle ABC` does in a sentence."""


def find_mentions(text: str) -> list[Mention]:
    """The numbers and formulas of `text` in order, with or without delimiters."""
    mentions: list[Mention] = []
    position = 0
    for region in find_regions(text):
        mentions += _undelimited(text, position, region.start)
        body = _last_stage(text[region.body_start : region.body_end])
        is_name = _NAME.fullmatch(body) is not None and not re.fullmatch(r"\(.\)", body)
        if is_name and _PREDICATE.search(text, max(region.start - 9, 0), region.start):
            is_name = _SUBJECT.match(text, region.end) is not None
        mentions.append(with_suffix(text, Mention(body, region.start, region.end, is_name)))
        position = mentions[-1].end
    return [*mentions, *_undelimited(text, position, len(text))]


def with_suffix(text: str, mention: Mention, *, is_delimited: bool = True) -> Mention:
    """`mention` with the percent sign or the word such as "million" that follows it."""
    if scale := _MULTIPLIER.match(text, mention.end):
        return Mention(f"{mention.text} {scale[1]}", mention.start, scale.end())
    if (percent := _PERCENT.match(text, mention.end)) and "%" not in mention.text:
        sign = " (%)" if is_delimited else "%"
        return Mention(mention.text + sign, mention.start, percent.end())
    return mention


def _last_stage(formula: str) -> str:
    """Where a derivation of several rows or implications arrives."""
    rows, count = _ROWS.subn("", formula)
    if count and "matrix" not in rows:
        formula = rows.strip().removesuffix("\\\\").rpartition("\\\\")[2].replace("&", "")
    return _STAGE.split(formula)[-1].strip().rstrip(".,")


def _undelimited(text: str, position: int, end: int) -> Iterator[Mention]:
    for found in _FORMULA.finditer(text, position, end):
        formula, start = found[0], found.start()
        if not _IS_MATHS.search(formula):
            continue
        if _UNIT.fullmatch(formula) and text[start - 2 : start - 1].isdigit():
            continue
        formula, start = _without_remark_brackets(formula, start)
        if quantity := _QUANTITY.fullmatch(formula):
            formula = quantity[1]
        mention = Mention(formula, start, start + len(formula))
        yield with_suffix(text, mention, is_delimited=False)


def _without_remark_brackets(formula: str, start: int) -> tuple[str, int]:
    """Brackets that enclose the whole, or pair with one in the prose, belong to the sentence."""
    unclosed = formula.count("(") - formula.count(")")
    if unclosed > 0:
        opened = min(unclosed, len(formula) - len(formula.lstrip("(")))
        return formula[opened:].rstrip("("), start + opened
    if unclosed < 0:
        return formula[: max(len(formula) + unclosed, len(formula.rstrip(")")))], start
    if re.fullmatch(r"\([^(),]{2,}\)", formula):
        return formula[1:-1], start + 1
    return formula, start


MAX_QUESTION_CHARS = 3_000
"""What a problem asks is sought this far from its end."""

_NEGATION = r"(?:\b(?:not|never|cannot|nor|neither)|n['’]t)"
_DISBELIEF = (
    r"(?:(?:\bnot|n['’]t) (?:think|believe|say|true|the case)|\bdoubt|\bno way"
    r"|\b(?:wrong|false|incorrect|a mistake) (?:to say|that))"
)
_UNTRUE = r"(?:wrong|incorrect|false|untrue|not (?:correct|right|true))"
_REJECTED = (
    rf"(?:{_UNTRUE}|mistaken|a mistake|impossible|unlikely|implausible|ruled out|excluded"
    r"|eliminated|not (?:the (?:\w+ )?answer|it))\b"
)
NEGATION = re.compile(rf"{_NEGATION}\b", re.IGNORECASE)
GUESS = re.compile(r"\b(?:or|either|maybe|perhaps|possibly|could|might)\b|或", re.IGNORECASE)
REJECTION = re.compile(rf"\b{_REJECTED}|错|不对|不正确|❌", re.IGNORECASE)
DISOWNED = re.compile(rf"{_DISBELIEF}(?: that)? (?:the |my )?(?:\w+ )?\Z", re.IGNORECASE)
"""What stands before "answer is" in "I doubt that the answer is"."""
UNASSERTED = re.compile(
    rf"(?:{_NEGATION}|\b(?:(?<!\bI )would|if|whether|tempting))\b[^.,;\n]*$"
    r"|\b(?i:look(?:ing)? at|consider|check|examine|try|test|(?:start|begin) with|about|as for)"
    r"(?: option| choice)? ?$"
)
"""What stands before a claim that is only denied, supposed or considered."""
DENIED_ANSWER = re.compile(r"\banswer (?:is not|isn['’]t|can(?:not|['’]t) be) ", re.IGNORECASE)
_PAUSE = rf"(?:(?:but|oh|hmm+|however|{INTERJECTION})[ ,.!:]+)"
WITHDRAWAL = re.compile(
    # Past another value or letter, "which is wrong" speaks of that one.
    r"(?:\^ ?\d|(?!\b(?:not|unlike|than|instead)\b|(?-i:(?<![A-Za-z°])(?!A [a-z])[A-H]\b))"
    r"[^.!?\n\d]){0,40}?"
    rf"[.!?,;…—。，-]*+\s*+(?:{_PAUSE}{{0,4}}(?:(?:I )?(?:{RETRACTION})"
    rf"|(?:that|this|which)(?: answer)?(?:(?: is| was|['’]s) (?:{_UNTRUE}|a mistake)"
    r"| can(?:not|['’]t) be right))\b"
    rf"|(?<!\w)(?:{CHINESE_RETRACTION})[，,：:。！]"
    rf"|(?!but |however){_PAUSE}{{1,4}}(?:it(?: is|['’]s| should be) |make that )?"
    r"(?=-?\d[\d.,/]*(?: [a-z]+)?\s*(?:[.!](?!\d)|$)))",
    re.IGNORECASE,
)
"""What follows an answer and takes it back."""

COUNTED = re.compile(r"how many (?:more |fewer |total |different )?([a-z]+)", re.IGNORECASE)
ASKS_FOR_LIMIT = re.compile(
    r"\b(?:least|most|m(?:in|ax)imum|fewest|smallest|largest|greatest|need\w*|must|requir\w+|can"
    r"|enough|should|ha(?:ve|s) to|suffic\w+|guarantee|ensure"
    r"|how many [^.?]{0,80}(?:it take|to (?:carry|hold|fit|seat|cover|fill))|how many \w+ for)\b"
    r"|至[少多]|最[少多小大]",
    re.IGNORECASE,
)
_WHICH = r"\b(?:which|what (?:\w+ )?(?:value|number)|(?:find|identify|select|choose) the)"
ASKS_FOR_UNTRUE = re.compile(rf"{_WHICH}[^.?]{{0,120}}\b{_UNTRUE}\b|(?:错误|不正确)的", re.I)
_ASKS_FOR_EXCLUDED = re.compile(
    rf"{_WHICH}[^.?]{{0,120}}(?:\b(?:can|could)\b[^.?]{{0,30}}\b(?:not|never)|\bcannot|\bcan['’]t"
    r"|\b(?:impossible|excluded|undefined|not (?:allowed|possible|in the)))\b|不可能|不能",
    re.IGNORECASE,
)
IS_UNTRUE = re.compile(rf"[* ]*\b(?:is|are) (?:the )?{_UNTRUE}(?: one| statement)?\b[*.]*", re.I)
_IS_EXCLUDED = re.compile(
    r"^(?:\$?[a-z]\$? )?(?:(?:can ?not|can['’]t|n['’]t|(?:can )?never)(?: be| equal| to)+|≠|\\neq?"
    r"|不可能[是为]) ?| is (?:impossible|excluded)$"
)
_ASK = re.compile(r"\b(?:how|what|which|who|find|compute|calculate|determine|solve)\b", re.I)
_ONE_VALUE = re.compile(
    r"(?:how \w+|(?:what (?:is|was)|find|compute|calculate) the (?!\w+[^s\W]s\b))"
    r"(?:(?!\b(?:and|all|each|respectively)\b)[^.?,;])*(?:[.?]|$)",
    re.IGNORECASE,
)
_YES_OR_NO_QUESTION = re.compile(
    r"(?:^|[.,:?]\s+)(?:is|are|was|were|do|does|did|can|could|will|would|has|have|must|should) "
    r"(?!you\b)(?:[^.?]|\.\d)*\?\s*$|true or false|yes or no|\bwhether\b",
    re.IGNORECASE,
)
_VERDICT = re.compile(r"\W{0,9}(yes|no|true|false)\**(?:[,.;:!]| [-—–(]|\n| because)", re.I)

_SPACES = re.compile(r"[^\S\n](?:[^\S\n]+|(?<! ))")
"""White space within a line, unless it is one plain space."""
_MARKUP = re.compile(r"\\(?:text\w*|q?quad|displaystyle|[^a-zA-Z])|[${}*_`\"“”]|</?[a-z]{1,6}>")
_ABOUT = r"(?: (?:be|equal|equals|to|exactly|just|simply|really|actually|quite|the|option|choice))*"
_DENIED = (
    rf"(?:\banswer \w* ?)?{_NEGATION}(?: (?:possibly|even|get|have|answer))?{_ABOUT}"
    r"|\b(?:(?:anything|everything|any \w+|all) (?:but|except)|except(?: for)?|other than|unlike"
    r"|rather than|instead of|different from|differs from|far from|nowhere near|unequal to"
    rf"|unlikely to be|rul\w+ out|exclud\w+|eliminat\w+|reject|discard|unrelated to){_ABOUT}"
    rf"|{_DISBELIEF}\b[^,.;:]{{0,40}}|不是|不等于|不为|不可能[是为]|并非|不选|排除|≠|\\neq?"
)
_LIMIT = (
    r"\b(?:at (?:least|most)|up to|no (?:more|less|fewer) than)|^ ?a m(?:ax|in)imum of"
    r"|至少|至多|最多|最少"
)
_BOUNDED = (
    r"\b(?:(?:less|more|fewer|greater|larger|smaller|bigger|higher|lower|longer|shorter) than"
    r"(?: or equal to)?|(?:is|are|be|was|were|just|well|bit|little|slightly|somewhere|something"
    r"|has|have) (?:over|under|above|below|beyond)|^ ?(?:over|under|above|below|[<>≤≥]|\\[lg]eq?)"
    r"|(?:is|are|be) (?:[<>]=?|[≤≥])|exceeds?|in excess of|short of|upwards of|almost|nearly"
    r"|close to|bounded by|within \d+ of)|大于|小于|大于等于|小于等于|超过|不到|少于|多于"
)
_CHANGED = (
    r"\b(?:(?:half|third|quarter|fourth|fifth|tenth|double|square|cube|root|reciprocal|inverse"
    r"|opposite|negative|negation|multiple|factor|divisor|factorial|log|logarithm|sine|cosine"
    r"|successor|predecessor|fraction|percent)s? of|root|divisible by"
    r"|twice|thrice|double|triple|half"
    r"|(?:one|two|three|four|five|ten) times|plus|(?:multiplied|divided) by|plus or minus"
    r"|(?<=[\d)] )(?:minus|times|over)|(?:number|integer) (?:after|before))"
)
_BEFORE = re.compile(
    # The first group only saves time: it passes over the places where no phrase can begin.
    r"(?=\b\w|^|n['’]|\\|[^\x00-\x7f])"
    rf"(?:(?P<limit>{_LIMIT})|(?P<denied>{_DENIED})|{_BOUNDED}|{_CHANGED})[ (]*$",
    re.IGNORECASE,
)
_AFTER = re.compile(
    r"(?: ?[a-z]+){0,2}?[ ,(]*(?:"
    r"(?P<limit>(?:at (?:the )?(?:very )?(?:least|most|best)|max\b)(?![ a-z]*\d))"
    r"|or (?:more|less|fewer|greater|higher|lower|above|below|over|under|bigger|smaller|larger"
    r"|something|some other|not)\b|and (?:a half|above|up\b(?! to)|over$)"
    r"|(?P<denied>\)? ?(?:(?:is|was|are|seems|(?:would|can|must) be"
    rf"|but (?:that|this|it|s?he|they)(?: is| are| would be|['’]s|['’]re)) {_REJECTED}"
    r"|(?:isn['’]t|can(?:not|['’]t) be) (?:the (?:\w+ )?answer|correct|right|it\b))"
    r"|\? ?(?:no|nope|not)\b))"
    r"| (?:squared|cubed|factorial|doubled|halved|tripled|negated|to the power"
    r"|(?:plus|minus|less|times|over|(?:divided|multiplied) by|(?:less|more|fewer) than)"
    r" (?:\d|one|two|three|ten|itself|a few))"
    r"| ?(?:的一半|的平方|的相反数|的倒数|的[两二三\d]倍|以上|以下)",
    re.IGNORECASE,
)
_SIGN = re.compile(r"(?:(?<![\d)] )\bminus|\bnegative|负) ?$", re.IGNORECASE)
_FILLER = (
    r"(?:[ ,:(]|\b(?:it|that|this|the|an?|final|answer|result|is|are|s|be|also|even|else|just"
    r"|well|equally|option|choice|could|might|may|maybe|perhaps|possibly|probably)\b|['’是选])*+"
)
_OFFER = re.compile(
    r"(?:\b(?:or|maybe|perhaps|possibly|alternatively|otherwise|unless|if not|can also be"
    r"|(?<!there )(?:could|might|may) (?:also |equally |well |just as well ){0,2}be"
    rf"|(?:an)?other (?:possib\w+|candidate|answer))\b|或者?|也可能|也许){_FILLER}\Z",
    re.IGNORECASE,
)
_TWO_BREAKS = re.compile(r"(?:[.!?。]\s|[\n。])\s*+\w.*?(?:[.!?]\s|[\n。])", re.DOTALL)
_RANGE = re.compile(r"\b(?:between|range[sd]?(?: from| of)?|anywhere from)[ (]*$", re.IGNORECASE)
_ALSO_POSSIBLE = re.compile(
    r" ?(?:\w+ )?(?:is|seems|would be) (?:also|equally) (?:possible|plausible|likely)"
    r"| ?(?:\w+ )?(?:(?:is|seems) (?:possible|plausible|right|correct|valid|fine)|works|fits"
    r"|(?:would|could|might) (?:work|do)) (?:too|as well|just as well)"
    r"| ?(?:\w+ )?(?:(?:would |could |might )?also (?:works?|fits?)"
    r"|is (?:just )?as (?:likely|good))"
)
_PLAIN_OR = re.compile(
    r"(?P<noun>[a-z ]{0,30}?) ?[,.(\n][\s(]*(?:or|alternatively),?(?: just)? ?", re.IGNORECASE
)
_PLURAL = re.compile(
    r" (?:[a-z]+ )??(?!(?:perhaps|always|(?:item|piece|unit|one|thing)s)\b)([a-z]+[^su\W]s)\b"
)
_RATE = re.compile(r" ?(?:[a-z]+ )?(?:per |each\b|apiece|an? (?:hour|day|week|month|year)\b)")
_LISTING = re.compile(r"(?P<unit> ?[a-z]{1,15})?? ?(?:[,;，、/]? ?(?:and|和) ?|[,;，、/] ?)| ?")
_NEXT_LINE = re.compile(r"[ .,]*\n\s*(?:[-•] )?")
_ENDS = re.compile(r"[ )]*(?:respectively)?(?:[.!。](?!\w)|\n|$| ?are (?:the|all|both)\b)")


def asks_for_one_value(problem: str) -> bool:
    asks = list(_ASK.finditer(question := problem[-MAX_QUESTION_CHARS:]))
    return len(asks) == 1 and _ONE_VALUE.match(question, asks[0].start()) is not None


def as_asked(answer: str, question: str) -> str:
    """`answer` without a denial that the question asks for, as "Which is false?" does."""
    for denial, asks in ((IS_UNTRUE, ASKS_FOR_UNTRUE), (_IS_EXCLUDED, _ASKS_FOR_EXCLUDED)):
        if denial.search(answer) and asks.search(question[-MAX_QUESTION_CHARS:]):
            return denial.sub("", answer, count=1).strip() or answer
    return answer


def asks_yes_or_no(problem: str) -> bool:
    question = problem[-MAX_QUESTION_CHARS:]
    last = _YES_OR_NO_QUESTION.search(question)
    return last is not None and not _ASK.search(question, last.start())


def opening_verdict(text: str) -> str | None:
    """The "yes", "no", "true" or "false" that `text` opens with, and does not go back on."""
    if not (verdict := _VERDICT.match(text)):
        return None
    reason = text[verdict.end() :]
    wavers = re.search(
        r"(?i)\b(?:maybe|perhaps|possibly|wait|actually|(?:could|might) be|or not)\b", reason
    )
    others = re.findall(r"(?i)\b(yes|no|true|false)\b\**(?! [a-z\d])", reason)
    agrees = {word.lower() in ("yes", "true") for word in (verdict[1], *others)}
    return verdict[1] if len(agrees) == 1 and not wavers else None


def words_between(text: str, start: int, end: int) -> str:
    """The text from `start` to `end`, without its markup."""
    return _SPACES.sub(" ", _MARKUP.sub(" ", text[max(start, 0) : end]))


def qualifiers(text: str, mention: Mention) -> tuple[str, str]:
    """The words before and after `mention` by which it is not simply the value meant."""
    before, after = _around(text, mention)
    return before[0].strip(" (") if before else "", after[0].strip() if after else ""


def qualification(text: str, mention: Mention) -> str | None:
    """What the words around a value do to it, if anything.

    It is `denied`, `limit` for "at least", or `changed` for any other bound or operation.
    """
    found = next(filter(None, _around(text, mention)), None)
    return found and (found.lastgroup or "changed")


def _around(text: str, mention: Mention) -> tuple[re.Match[str] | None, re.Match[str] | None]:
    before = words_between(text, mention.start - 70, mention.start).rpartition("\n")[2]
    # No phrase reaches across a sentence's punctuation.
    found = _BEFORE.search(before, max(map(before.rfind, ",.;:")) + 1)
    return found, _AFTER.match(words_between(text, mention.end, mention.end + 50))


def signed(text: str, mention: Mention) -> str:
    """The value, with a minus sign for the word "negative"."""
    is_negative = _SIGN.search(words_between(text, mention.start - 20, mention.start))
    return f"-{mention.text}" if is_negative else mention.text


def companions(
    text: str, mentions: Sequence[Mention], index: int, problem: str
) -> tuple[list[Mention], str]:
    """The mentions that are listed with that one or offered beside it, and what joins them."""
    first = last = index
    joints: set[str] = set()
    while last + 1 < len(mentions) and (
        joint := _joint(text, mentions[last], mentions[last + 1], problem)
    ):
        if joint == " or " and _works_back(text, mentions, last):
            break
        last += 1
        joints.add(joint)
    while first and (
        joint := _joint(text, mentions[first - 1], mentions[first], problem, goes_on=bool(joints))
    ):
        first -= 1
        joints.add(joint)
    return list(mentions[first : last + 1]), " or " if " or " in joints else ", "


def _joint(
    text: str, left: Mention, right: Mention, problem: str, *, goes_on: bool = False
) -> str | None:
    if right.start - left.end > MAX_GAP_CHARS or left.is_name != right.is_name:
        return None
    gap = words_between(text, left.end, right.start)
    after = words_between(text, right.end, right.end + 50)
    if _OFFER.search(gap) and not _TWO_BREAKS.search(gap):
        # In "twice as many, or 2 * 5 = 10", "or" restates.
        restates = not _are_solved(right) or ("=" in left.text and not _are_solved(left))
        return None if restates or _recounts(left, gap, after, problem) else " or "
    is_duel = re.fullmatch(r" ?(?:vs\.?|versus) ?", gap) and _ENDS.match(after)
    if (
        is_duel
        or _ALSO_POSSIBLE.match(after)
        or (gap.strip() in "到至和与" and "之间" in after[:4])
    ):
        return " or "
    if span := re.fullmatch(r" ?(?:[a-z]+ )?(?:(and)|to|through|至|到) ?", gap):
        before = words_between(text, left.start - 20, left.start)
        if _RANGE.search(before) or (gap.strip() in ("to", "through") and "from" not in before):
            return " or "
        if not span[1]:
            return None
    if "=" in right.text and "=" not in left.text:
        return None
    ends = _ENDS.match(after) or re.match(r" ?(?:[,;，、]|and\b|or\b) ?[-\d(]", after)
    if listing := _LISTING.fullmatch(gap):
        repeats_unit = listing["unit"] and after.strip().startswith(listing["unit"].strip())
        is_list = repeats_unit or (not listing["unit"] and (ends or goes_on))
        return ", " if is_list and ("=" not in left.text or _are_solved(left, right)) else None
    opens_line = (
        not words_between(text, left.start - 9, left.start).rpartition("\n")[2].strip("-• ")
    )
    is_column = opens_line and _NEXT_LINE.fullmatch(gap) and re.match(r"[ .]*(?:\n|$)", after)
    return ", " if is_column and "=" not in left.text and "\\" not in left.text else None


def is_rate_of(text: str, left: Mention, right: Mention, problem: str) -> bool:
    """Whether `right` only restates `left` as a rate that was not asked for: "$600, or $50 a
    month".
    """
    gap = words_between(text, left.end, min(right.start, left.end + MAX_GAP_CHARS))
    after = words_between(text, right.end, right.end + 50)
    return _RATE.match(after) is not None and _recounts(left, gap, after, problem)


def _recounts(left: Mention, gap: str, after: str, problem: str) -> bool:
    """Whether the next value counts something else, as in "54 buns, or 9 trays"."""
    if not (plain := _PLAIN_OR.fullmatch(gap)):
        return False
    own = f"{words_between(left.text, 0, MAX_GAP_CHARS)} {plain['noun']}"
    if _RATE.match(after):
        return not _RATE.search(own) and not _RATE.search(problem[-MAX_GAP_CHARS:])
    nouns = re.findall(r"[a-z]{2,}[^su\W]s\b", own) or COUNTED.findall(
        problem[-MAX_QUESTION_CHARS:]
    )
    other = _PLURAL.match(after)
    return bool(other and nouns) and not any(singular(one) in after[:30] for one in nouns)


def _works_back(text: str, mentions: Sequence[Mention], index: int) -> bool:
    """Whether what "alternatively" opens after that mention is another way to the same value."""
    own, first = mentions[index : index + 2]
    if not re.search(r"(?i)\balternatively\b|\bOr,", text[own.end : first.start]):
        return False
    if not re.match(
        r"\$? [a-z]", text[first.end : first.end + 3]
    ):  # a bare value is an alternative
        return False
    later = [one for one in mentions[index + 1 :] if "\n\n" not in text[first.end : one.start]]
    _, sign, result = later[-1].text.rpartition("=")
    return bool(sign) and result.split()[:1] == own.text.strip("*$ ").split()[:1]


def _are_solved(*mentions: Mention) -> bool:
    """As `x = 2` and `y = 3` are, and two lines of working are not."""
    return all(re.fullmatch(r"(?:[\\A-Za-z][\w{}]* ?=)?[^=]+", one.text) for one in mentions)
