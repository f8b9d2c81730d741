"""What the words around a value do to it: deny it, bound it, change it, or offer another."""

import re
from collections.abc import Sequence

from misstep.tasks.mentions import Mention

MAX_GAP_CHARS = 120

_MARKUP = re.compile(r"\\(?:text\w*|q?quad|displaystyle|[^a-zA-Z])|[${}*_`\"“”]|</?[a-z]{1,6}>")
_ABOUT = r"(?: (?:be|equal|equals|to|exactly|just|simply|really|actually|quite|the|option|choice))*"
_DENIED = (
    rf"(?:\b(?:not|never|cannot|nor|neither)|n['’]t)(?: (?:possibly|even|get|have|answer))?{_ABOUT}"
    r"|\b(?:(?:anything|everything|any \w+|all) (?:but|except)|except(?: for)?|other than"
    r"|rather than|instead of|different from|differs from|far from|nowhere near|unequal to"
    rf"|unlikely to be|rules? out|exclud\w+|eliminate|reject|discard|unrelated to){_ABOUT}"
    r"|(?:\b(?:(?:not|n['’]t) (?:think|believe|say|true|the case)|doubt|no way"
    r"|(?:wrong|false|incorrect|a mistake) (?:to say|that))|n['’]t (?:think|believe|say))"
    r"\b[^,.;:]{0,40}|不是|不等于|不为|不可能[是为]|并非|不选|≠|\\neq?"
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
    rf"(?:(?P<limit>{_LIMIT})|(?P<denied>{_DENIED})|{_BOUNDED}|{_CHANGED})[ (]*$", re.IGNORECASE
)
_AFTER = re.compile(
    r"(?: ?[a-z]+){0,2}?[ ,(]*(?:"
    r"(?P<limit>(?:at (?:the )?(?:least|most|best)|max\b)(?![ a-z]*\d))"
    r"|or (?:more|less|fewer|greater|higher|lower|above|below|over|under|bigger|smaller|larger"
    r"|something|some other|not)\b|and (?:a half|above|up\b(?! to)|over$)"
    r"|(?P<denied>\)? ?(?:(?:is|was|would be|are) (?:wrong|incorrect|false|impossible"
    r"|not (?:the (?:\w+ )?answer|correct|right|it\b))|(?:isn['’]t|can(?:not|['’]t) be) "
    r"(?:the (?:\w+ )?answer|correct|right))|\? ?(?:no|nope|not)\b))"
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
    r"| ?(?:\w+ )?(?:is|seems) possible too"
)
_LISTING = re.compile(r"(?P<unit> ?[a-z]{1,15})?? ?(?:[,;，、/]? ?(?:and|和) ?|[,;，、/] ?)| ?")
_NEXT_LINE = re.compile(r"[ .,]*\n\s*(?:[-•] )?")
_ENDS = re.compile(r"[ )]*(?:respectively)?(?:[.!。](?!\w)|\n|$| ?are (?:the|all|both)\b)")


def words_between(text: str, start: int, end: int) -> str:
    """That stretch of `text` without its markup."""
    return re.sub(r"[^\S\n]+", " ", _MARKUP.sub(" ", text[max(start, 0) : end]))


def qualifiers(text: str, mention: Mention) -> tuple[str, str]:
    """The words before and after `mention` by which it is not simply the value meant."""
    before, after = _around(text, mention)
    return before[0].strip(" (") if before else "", after[0].strip() if after else ""


def qualification(text: str, mention: Mention) -> str | None:
    """`denied`, `limit` ("at least"), `changed` (any other bound or operation), or None."""
    found = next(filter(None, _around(text, mention)), None)
    return found and (found.lastgroup or "changed")


def _around(text: str, mention: Mention) -> tuple[re.Match[str] | None, re.Match[str] | None]:
    before = words_between(text, mention.start - 70, mention.start).rpartition("\n")[2]
    return _BEFORE.search(before), _AFTER.match(words_between(text, mention.end, mention.end + 50))


def signed(text: str, mention: Mention) -> str:
    """The value, with a minus sign for the word "negative"."""
    is_negative = _SIGN.search(words_between(text, mention.start - 20, mention.start))
    return f"-{mention.text}" if is_negative else mention.text


def companions(text: str, mentions: Sequence[Mention], index: int) -> tuple[list[Mention], str]:
    """The mentions that are listed with that one or offered beside it, and what joins them."""
    first = last = index
    joints: set[str] = set()
    while last + 1 < len(mentions) and (joint := _joint(text, *mentions[last : last + 2])):
        last += 1
        joints.add(joint)
    while first and (joint := _joint(text, *mentions[first - 1 : first + 1], goes_on=bool(joints))):
        first -= 1
        joints.add(joint)
    return list(mentions[first : last + 1]), " or " if " or " in joints else ", "


def _joint(text: str, left: Mention, right: Mention, *, goes_on: bool = False) -> str | None:
    if right.start - left.end > MAX_GAP_CHARS or left.is_name != right.is_name:
        return None
    gap = words_between(text, left.end, right.start)
    after = words_between(text, right.end, right.end + 50)
    if _OFFER.search(gap) and not _TWO_BREAKS.search(gap):
        # In "twice as many, or 2 * 5 = 10", "or" restates.
        restates = not _are_solved(right) or ("=" in left.text and not _are_solved(left))
        counted = re.fullmatch(r" ?([a-z]+s),? \(?or ", gap)  # "54 buns, or 9 trays"
        recounts = counted and re.match(rf" (?!{counted[1]})[a-z]+[^s\W]s\b", after)
        return None if restates or recounts else " or "
    if _ALSO_POSSIBLE.match(after):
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


def _are_solved(*mentions: Mention) -> bool:
    """As `x = 2` and `y = 3` are, and two lines of working are not."""
    return all(re.fullmatch(r"(?:[\\A-Za-z][\w{}]* ?=)?[^=]+", one.text) for one in mentions)
