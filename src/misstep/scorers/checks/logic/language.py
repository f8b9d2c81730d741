"""The English that the logic check knows: sentences, lead-ins, names, verbs and scales.

Sentences keep their positions, with code and quotations hidden. A lead-in leaves its clause
asserted; after any other words the clause is not read. A name is a noun phrase for one fixed thing,
such as "Mary Ann", "the red book" or "box 2". Verbs get as much grammar as it takes to match "did
not go" with "went". A word such as "older", "cheapest" or "to the left of" names one end of a
scale.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from misstep.core.maths import LINKING_WORDS, singular, words
from misstep.core.text import BLOCK, INLINE, blanked, mask

HIDDEN = "\x03"

_FILLERS = LINKING_WORDS | words("an the of to in on by for from all any its his her our my up us")
_MASKED = re.compile(f"{BLOCK}+|{INLINE}+")
_QUOTATION = re.compile(
    r"\"[^\"]{1,600}+\"|“[^“”]{1,600}+”|«[^«»]{1,600}+»|‘[^‘’\n]{1,300}+’"
    r"|(?<![\w')])'(?:[^'\n]|(?<=\w)'(?=\w)){1,300}+'|^ {0,3}>.*",
    re.MULTILINE,
)
_EMPHASIS = re.compile(r"(?<![\w)*])\*{1,3}(?=[^\s*])|(?<=[^\s*])\*{1,3}(?![\w(*-])")
_MARKER = re.compile(
    r"^[ \t]*+(?:(?:\#++|(?i:thought) ?\d*+:"
    r"|(?i:step ?(?:\d++|one|two|three|four|five|six|seven|eight|nine|ten)) *+(?:[:.)]|[-–—](?= ))"
    r"|(?P<item>[-*•+](?= )|\(?\d{1,3}[.)](?=\s)))[ \t]*+)+",
    re.MULTILINE,
)
# A line runs on into a displayed formula, and the formula into a word such as "for".
_END = re.compile(
    r"(?<!\b[DM]r)(?<!\bMrs)(?<!\b(?:Ms|St|vs))(?<!\b(?:i\.e|e\.g))(?<!^[A-Ha-h])"
    rf"[.!?]++(?=\s|$)|(?<={BLOCK})[ \t]*+\n(?!\s{{0,40}}+[a-z])"
    rf"|(?<!{BLOCK})\n(?!\s{{0,40}}+(?:{BLOCK}|or\b))",
    re.MULTILINE,
)
_COMMAND = re.compile(r"\\[A-Za-z]+")
_WORD = re.compile(r"[^\W\d_]+")
_ARTICLE = re.compile(r"\b(?:a (?=[a-z]{3})(?!and)|I (?=[a-z]))|'s\b|n't\b")
_DELIMITER = re.compile(r"\$(?!\d+(?:[ .,]|$))|\\[()\[\]]")


@dataclass(frozen=True)
class ProseSentence:
    text: str
    masked: str
    """The same with its formulas masked, so that nothing splits them."""
    start: int
    is_item: bool
    """Whether its line starts with a bullet or a number."""

    @cached_property
    def lower(self) -> str:
        return self.text.lower()

    @cached_property
    def words(self) -> frozenset[str]:
        return naming_words(self.text)


def naming_words(text: str) -> frozenset[str]:
    """The letters and the longer words of `text`, by which two sentences are seen to be related."""
    found = _WORD.findall(_ARTICLE.sub(" ", _COMMAND.sub(" ", text)))
    return frozenset(singular(word) if word[1:] else word for word in found if not _is_filler(word))


def _is_filler(word: str) -> bool:
    return len(word) > 1 and word.lower() in _FILLERS


def undelimited(text: str) -> str:
    """`$n$ is  even` as `n is even`."""
    return " ".join(_DELIMITER.sub("", text).split())


def sentences_of(text: str) -> Iterator[ProseSentence]:
    text, masked = _hide(text)
    items = set()
    for marker in _MARKER.finditer(masked):
        if marker["item"]:
            items.add(marker.start())
    masked = _MARKER.sub(lambda marker: " " * len(marker[0]), masked)
    start, is_item = 0, False
    for end in (*(found.end() for found in _END.finditer(masked)), len(masked)):
        piece = masked[start:end]
        if start == 0 or masked[start - 1] == "\n":
            is_item = start in items
        if body := piece.strip():
            first = end - len(piece.lstrip())
            written = text[first : first + len(body)]
            yield ProseSentence(written, body, first, is_item)
        start = end


def _hide(text: str) -> tuple[str, str]:
    text = blanked(text)
    masked = mask(text)
    covers = [
        (*run.span(), HIDDEN)
        for run in _MASKED.finditer(masked)
        if text[run.start()] not in "$\\" and not text.startswith("<<", run.start())
    ]
    text, masked = _cover(text, covers), _cover(masked, covers)
    for pattern, filler in ((_QUOTATION, HIDDEN), (_EMPHASIS, " ")):
        covers = [(*found.span(), filler) for found in pattern.finditer(masked)]
        text, masked = _cover(text, covers), _cover(masked, covers)
    return text.replace("’", "'").replace("İ", "I"), masked.replace("’", "'")


def _cover(text: str, covers: list[tuple[int, int, str]]) -> str:
    starts = [0, *(end for _, end, _ in covers)]
    pieces = (
        text[last:start] + filler * (end - start)
        for last, (start, end, filler) in zip(starts, covers, strict=False)
    )
    return "".join(pieces) + text[starts[-1] :]


SOURCE = (
    r"(?:(?:the|this|that|these|our) )?(?:(?:first|second|third|fourth|last|given|above|"
    r"previous) )?"
    r"(?:problem|question|puzzle|clue|premise|fact|step|statement|information|data|table|chart|"
    r"measurement|evidence|analysis|ordering|order|text|passage|record|above|this|that|these|"
    r"comparison|calculation|result)s?(?: \(?\d+\)?(?: and \(?\d+\)?)?)?"
)
_CONNECTIVES = (
    r"so|thus|hence|therefore|then|and|but|yet|also|however|moreover|furthermore|additionally|"
    r"in addition|besides|consequently|as a result|accordingly|clearly|obviously|evidently|"
    r"of course|indeed|in fact|in particular|in other words|that is(?=,)|to sum up|overall|"
    r"in (?:conclusion|summary|short)|actually|correction|i mean|nevertheless|nonetheless|"
    r"on the other hand|at the same time|since|because|as(?! [a-z]+ as)|given(?: that)?|"
    r"(?:finally|first|second|third|next|lastly|now|again|similarly|likewise|meanwhile|well|okay|"
    r"ok|yes|no|sorry|rather|wait|hmm+|oops)(?=[,:])|now(?= we | i | note )|finally|"
    r"(?:first|next)(?= we | i | note )"
)
_KNOWING = (
    r"(?:note|notice|observe|recall|remember)(?: that)?|"
    r"we've (?:shown|found|established)(?: that)?|"
    r"(?:we|i) (?:\w+ly |also |already |now |then |can |thus |therefore ){0,3}"
    r"(?:know|have(?: shown| found| established| determined)?|see|get|find|found|obtain|"
    r"conclude|deduce|infer|compute|calculate|"
    r"note|observe|showed|establish(?:ed)?|determined?|learn(?:ed)?|say|state|derived?|"
    r"are (?:given|told))(?: the following(?: facts)?)?(?: that)?|"
    r"it follows(?: that)?|"
    r"it (?:is (?:also )?(?:clear|true|known|given)|turns out|must be(?: the case)?) that|"
    rf"(?:which|it|{SOURCE}) (?:also )?(?:means|impl(?:y|ies)|shows?|gives?(?: us)?|yields|proves|"
    r"leads to|tells? us|says?|states?|confirms?|indicates?|establishes)(?: that)?"
)
_GROUNDS = (
    rf"(?:from|by|using|per|according to|based on|combining|comparing|looking at) {SOURCE}|"
    r"(?:from|looking at) the (?:\w+ )?(?!left|right|front|back|top|bottom|view|\w*side)\w+(?=,)|"
    r"by (?:transitivity|(?:process of )?elimination)|"
    r"as (?:shown|noted|stated|required|desired)(?: above| earlier)?|"
    r"(?:combining|comparing|putting|chaining|simplifying|rearranging) (?:\w+ ){0,4}\w+(?=,)"
)
_LABELS = (
    r"the (?:final )?(?:answer|order|ordering|ranking) is(?=[^.]{0,40}[<>])|"
    r"(?:the )?(?:given )?(?:premise|clue|fact|conclusion|answer|observation|given)s?"
    r"(?: \d+| are)?(?=:)"
)
LEAD = re.compile(
    rf"(?:[\s,:∴⇒→]|(?:{_GROUNDS}|{_KNOWING}|{_LABELS}|{_CONNECTIVES})(?!\w))*+", re.IGNORECASE
)


# Pronouns and quantifiers name nothing fixed; the rest show that the phrase is more than a name.
_NO_NAME = LINKING_WORDS | words(
    "a an his her him its their them our us your my me one ones some any each every all both "
    "either neither none nobody nothing someone somebody something anyone anything everyone "
    "everybody everything many most few several another other others former latter what here "
    "next previous current last same to for by from about after before during until only just "
    "even still sometimes often usually always never again yet too very much more less expected "
    "usual ever how why please unknown undetermined unassigned vacant"
)
_PREPOSITIONS = words("of in on")
_NAME = re.compile(r"[\w'.\\{}+^()-]+(?: [\w'.\\{}+^()-]+){0,5}")
_POSSESSIVES = words("my our your")


def name_of(phrase: str, *, is_object: bool = False) -> str | None:
    """The phrase in lower case. "The" is dropped, and a lone letter keeps its case.

    After an object, "in maths" would narrow the comparison, so only "of" may be part of one.
    """
    if not _NAME.fullmatch(phrase):
        return None
    parts = phrase.split()
    if len(parts) == 1 and len(phrase) == 1:
        return phrase if phrase.isalnum() and phrase != "I" else None
    lower = [part.lower() for part in parts]
    if lower[0] in _PREPOSITIONS or lower[-1] in _PREPOSITIONS | {"the"}:
        return None
    if is_object and ("in" in lower or "on" in lower):
        return None
    for place, word in enumerate(lower):
        is_letter = word == "a" and place > 0 and (parts[place] == "A" or place == len(parts) - 1)
        if (
            word in _NO_NAME
            and parts[place] != "Will"
            and not is_letter
            and not (place == 0 and word in _POSSESSIVES)
        ):
            return None
    return " ".join(lower[1:] if lower[0] == "the" else lower)


_PASTS = dict(
    pair.split("/")
    for pair in (  # noqa: SIM905
        "have/had do/did go/went come/came see/saw take/took make/made give/gave get/got win/won "
        "lose/lost eat/ate run/ran swim/swam buy/bought sell/sold pay/paid find/found leave/left "
        "write/wrote know/knew meet/met steal/stole break/broke sit/sat stand/stood send/sent "
        "spend/spent keep/kept hold/held bring/brought teach/taught catch/caught drive/drove "
        "fly/flew fall/fell begin/began build/built drink/drank speak/spoke sleep/slept wear/wore "
        "choose/chose draw/drew grow/grew throw/threw sing/sang tell/told lead/led hear/heard "
        "put/put cut/cut hit/hit read/read beat/beat cost/cost shut/shut"
    ).split()
)
_BASES = {past: base for base, past in _PASTS.items()} | {
    "has": "have",
    **dict.fromkeys(("is", "are", "was", "were"), "be"),
}
_CONTRACTIONS = [
    (re.compile(pattern), full)
    for pattern, full in (
        (r"\b(?:can't|cannot|can not) be\b", "is not"),
        (r"\b(?:must|has to)(?: also| therefore)? be\b", "is"),
        (r"\b(?:can't|cannot)\b", "can not"),
        (r" precedes? ", " is before "),
        (r"\bwon't\b", "will not"),
        (r"(?<= is )non-?(?=empty)", "not "),
        (r"\\therefore ?", ""),
        (r"^\$?(?:[Nn]ot |¬ ?|\\(?:neg|lnot) )\$?([PQR])\$?$", r"\1 is not true"),
        (r"^\$?([PQR])\$?$", r"\1 is true"),
        (r"n't\b| NOT\b", " not"),
        (r"\b([Ii]t|[Tt]here)'s\b|'s(?= not\b| [a-z]+er than\b)", r"\1 is"),
        (
            r" (?:also|therefore|thus|indeed|clearly|definitely|certainly|obviously|actually|"
            r"really|in fact|still)\b|,? (?:too|as well|after all|here|as (?:required|desired))$",
            "",
        ),
    )
]
_DOUBLED = re.compile(r"([a-z])\1(?=ed\b)")


def spelled_out(clause: str) -> str:
    """Without contractions, and without the adverbs that only add weight."""
    for pattern, full in _CONTRACTIONS:
        clause = pattern.sub(full, clause)
    return clause


def verb_stem(verb: str) -> str:
    """Equal for all forms of a verb."""
    stem = re.sub(r"(?<=..)(?:ing|ed|es|s|e)$", "", _BASES.get(verb, verb))
    return re.sub(r"([a-z])\1$", r"\1", stem).replace("y", "i")


def inflected(verb: str, auxiliary: str) -> str:
    """The one word for "does like" or "did go"."""
    if auxiliary == "do":
        return verb
    stem = re.sub(r"(?<=[^aeiou])y$", "ie", verb)
    if auxiliary == "did":
        return _PASTS.get(verb) or stem.removesuffix("e") + "ed"
    if verb == "have":
        return "has"
    return stem + ("es" if verb.endswith(("s", "sh", "ch", "x", "z", "o")) else "s")


def undoubled(text: str) -> str:
    """ "Stopped" as "stoped", since only stress tells whether a verb doubles its last letter."""
    return _DOUBLED.sub(r"\1", text)


Direction: TypeAlias = tuple[str, int]
"""A scale, and 1 for its high end or -1 for its low end."""

MAGNITUDE = "large"
SEQUENCE = "early"

# The high end, then the low one. A word such as "short" is on two scales.
_OPPOSITES = (
    "old/young new, tall/short, long/short, heavy/light, dark/light, bright/dim, fast quick/slow, "
    "large big great/small, high/low, expensive costly pricey dear/cheap inexpensive, "
    "rich wealthy/poor, hot warm/cold cool, strong/weak, wide broad/narrow, deep/shallow, "
    "thick/thin, difficult hard/easy, firm hard/soft, loud noisy/quiet, far/near close, good/bad, "
    "early/late, happy/sad, wet/dry, clean/dirty, safe/dangerous, full/empty"
)
_IRREGULAR = {
    "better": "good",
    "best": "good",
    "worse": "bad",
    "worst": "bad",
    "farther": "far",
    "further": "far",
    "farthest": "far",
    "furthest": "far",
    "elder": "old",
    "eldest": "old",
}
PLACES: dict[str, Direction] = {
    "before": (SEQUENCE, 1),
    "after": (SEQUENCE, -1),
    "ahead of": (SEQUENCE, 1),
    "in front of": (SEQUENCE, 1),
    "behind": (SEQUENCE, -1),
    "above": ("high", 1),
    "below": ("high", -1),
    "right of": ("right", 1),
    "left of": ("right", -1),
    "north of": ("north", 1),
    "south of": ("north", -1),
    "east of": ("east", 1),
    "west of": ("east", -1),
}
ENDS: dict[str, Direction] = {
    "left": ("right", -1),
    "right": ("right", 1),
    "top": ("high", 1),
    "bottom": ("high", -1),
    "front": (SEQUENCE, 1),
    "back": (SEQUENCE, -1),
    "first": (SEQUENCE, 1),
    "last": (SEQUENCE, -1),
}
_SPELLING = re.compile(r"(?<=([a-z]))\1$|e$")


def _stem(adjective: str) -> str:
    """Equal for "big" and "bigg", "heavy" and "heavi", "large" and "larg"."""
    return _SPELLING.sub("", adjective.replace("y", "i"))


def _directions() -> dict[str, list[Direction]]:
    directions: dict[str, list[Direction]] = {}
    for pair in _OPPOSITES.split(", "):
        high, low = (end.split() for end in pair.split("/"))
        for sign, end in ((1, high), (-1, low)):
            for adjective in end:
                directions.setdefault(_stem(adjective), []).append((high[0], sign))
    return directions


_DIRECTIONS = _directions()


def scale_of_adjective(adjective: str) -> list[Direction]:
    """An adjective that we do not know is a scale of its own."""
    stem = _stem(adjective)
    return _DIRECTIONS.get(stem, [(stem, 1)])


def scale_of_degree(phrase: str) -> list[Direction]:
    """For a comparative or a superlative, such as "older", "least expensive" or "more apples"."""
    degree, _, rest = phrase.partition(" ")
    if degree in ("more", "most", "less", "least", "fewer", "fewest"):
        sign = 1 if degree in ("more", "most") else -1
        return [(scale, sign * end) for scale, end in scale_of_adjective(rest or MAGNITUDE)]
    if rest or degree in ("other", "rather"):
        return []
    if degree.removesuffix("most") in ENDS:
        return [ENDS[degree.removesuffix("most")]]
    adjective = _IRREGULAR.get(degree) or re.sub(r"e(?:r|st)$", "", degree)
    return scale_of_adjective(adjective) if adjective != degree else []
