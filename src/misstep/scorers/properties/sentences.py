"""Steps as sentences, each with its place, its role and its exact content.

The role comes from the English wording, and only a claim can be true or false. The exact content is
what embeddings blur: they call `x = 3` and `x = 4` the same.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from itertools import pairwise

from misstep.core import printable
from misstep.core.text import blanked, split_steps

MAX_SENTENCE_LENGTH = 600
"""A longer one is read in pieces."""
MAX_STEP_LENGTH = 20_000
_QUOTED = 110
_RELATES = re.compile(r"[=<>≤≥≠]|\\[lgn]eq?\b|\b(?:is|are|was|were|has|have|had)\b|。")
_SMALL_WORD = re.compile(r"(?<![\w\\'’-])(?!(?:of|the|and|or|de|van|von)\b)[^\W\d_A-Z]{2,}")
_TAG = re.compile(r"</?(?:answer|tool_call)>")
_LINE_ITEM = re.compile(r"\n(?=[ \t]{0,8}(?:[-*•]|\d{1,3}[.)]) )")
_LABEL = re.compile(
    r"(?:[-*•] |\d{1,3}[.)] |#{1,6} |(?:\*\*)?(?:Step|Thought) ?\d{0,4}[:.](?:\*\*)?)\s*"
)

SAME = 0.82
"""The cosine from which sentences with the same exact content are taken to say the same."""
_SUBJECT = re.compile(
    r"(?:(?:so|and|then|now|the)\b,? |\$|\\\( ?)*+(?!(?:s?he|it|they|this|that|i|we)\b)"
    r"([\w'’]+) ?(=|(?<= )\w+)"
)
_TOKEN = re.compile(r"\w+")

_LEAD = (
    r"\W{0,8}(?:(?:so|now|next|first|then|finally|but|and|ok|okay|well|also|however|therefore|"
    r"alternatively|instead|similarly)\W{1,3}){0,3}"
)
_SUPPOSES = re.compile(
    rf"{_LEAD}(?:if|case \w{{1,5}}(?=\W)|in (?:the )?case|for the \w+ case|maybe|perhaps|"
    r"(?:(?:for|to|by|without) [^,]{1,60}, )?(?:(?:let['’]s|let (?:me|us)|(?:I|we)(?:['’]ll| will|"
    r" can| may)?) )?(?:suppos(?:e|ing)|assum(?:e|ing)))\b",
    re.I,
)
_PLANS = re.compile(
    rf"{_LEAD}(?:(?:to|before) [^,]{{1,120}}, )?(?:let['’]s|let (?:me|us)|"
    r"(?:I|we)(?:['’]ll|['’]m going to| (?:\w+ )?(?:will|shall|should|must|needs? to|want to|"
    r"have to|am going to|are going to|wonder|can try|could))|"
    r"(?:need to|search|look up|check|find|try|please)\b|"
    r"the (?:user|question|problem) (?:is )?ask)",
    re.I,
)
_STATES_A_RESULT = re.compile(r"[=≈]|\b(?:get|gives?|getting|obtain|conclude that|note that)\b")
_FILLER = re.compile(
    r"\b(?:h+m+|u+m+|uh|ah|oh|ok|okay|alright|all right|right|well|so|now|wait|great|good|perfect|"
    r"excellent|sure|got it|i see|interesting|let(?:['’]s| me| us) (?:see|think|continue|proceed|"
    r"go on|move on|begin|start)(?: about (?:it|this|that))?(?: carefully| step by step| again)?|"
    r"moving on|that makes sense|hold on|here we go)\b|[\W_]+",
    re.I,
)
_CORRECTS = re.compile(
    r"\b(?:wait|actually|oops|correction|scratch that|on second thoughts?|"
    r"upon (?:further|closer) \w+|my (?:mistake|bad|error)|I was (?:wrong|mistaken)|"
    r"(?:I|we) (?:made|have made) an? (?:mistake|error)|I mis(?:read|counted|calculated|spoke)|"
    r"(?:that|this)(?:['’]s| is| was) (?:wrong|not right|incorrect))\b",
    re.I,
)
_CHECKS = re.compile(
    r"\b(?:check(?:s|ed|ing)?|verif(?:y|ies|ied|ying|ication)|confirm\w*|validat\w+|"
    r"(?:make|making|be) sure|ensure)\b",
    re.I,
)
_REPEATS = re.compile(
    r"\b(?:(?:check|verif|confirm|calculat|comput|say|stat)\w*.{0,80}?"
    r"\b(?:again|once more|one more time)|double[- ]check\w*|"
    r"recap\w*|summari[sz]\w+|redo\w*|"
    r"re-?(?:check|calculat|comput|stat|iterat|confirm|verif|visit|evaluat|examin)(?:[eiys]\w*)?|"
    r"as (?:I|we) (?:said|saw|found))\b",
    re.I,
)

_NUMBER = re.compile(r"(?:(?<![\w)\]}])-)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?")
_WORD = re.compile(r"(?<!\\)\b[^\W\d_]{2,}")
_NAME = re.compile(r"(?<!\\)\b[A-Z][^\W\d_]+")
_NEGATION = re.compile(r"\b(?:not|no|never|none|neither|nor|cannot)\b|n['’]t\b|\\neq?\b|≠", re.I)
_TYPESETTING = re.compile(r"\\(?:left|right|boxed|text|mathbf|quad|[,;!()\[\]])|[$&*{}]")
_SIGNS = re.compile(r"\\(?:times|cdot|div|[dt]frac|[lg]eq?)(?![a-z])|[×·÷−≤≥]")
_SAME_SIGN = {
    **dict.fromkeys(("\\times", "\\cdot", "×", "·"), "×"),
    **dict.fromkeys(("\\le", "\\leq", "≤"), "≤"),
    **dict.fromkeys(("\\ge", "\\geq", "≥"), "≥"),
    **dict.fromkeys(("\\div", "÷"), "/"),
    **dict.fromkeys(("\\dfrac", "\\tfrac"), "\\frac"),
    "−": "-",
}
_FRACTION = re.compile(r"\\frac\s?\{([^{}]{1,40})\}\s?\{([^{}]{1,40})\}")
_PROSE = re.compile(
    r"(?<![\\\w])[^\W\d_]{2,}(?![\w(^])|[:;?\n]|[.,](?!\d)|\b(?:I|a)\b(?= [a-z]{2})"
)
_OPERATOR = re.compile(r"[-+×/^=<>≤≥!\\]")
_NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve"
# "One" is more often a pronoun.
_SPELT = {word: str(value) for value, word in enumerate(_NUMBER_WORDS.split()) if value != 1}
_COMMON = """
    about after again all also am an and another any are as at be because been before being both
    but by can could did do does each for from get gets give gives got had has have he hence her
    here him his how if in indeed into is it its just know let like ll may me means might more must
    my need no not now of on once one or other our out own re same she should since so some such
    than that the their them then there therefore these they this those thus to too up us use
    using ve very want was we well were what when where which while who why will with would you
    your
"""
_UNSTEMMED = frozenset([*_COMMON.split(), *_SPELT])


class Role(Enum):
    """What a sentence does."""

    CLAIM = auto()
    SUPPOSITION = auto()
    PLAN = auto()
    QUESTION = auto()
    FILLER = auto()


def role_of(sentence: str) -> Role:
    if not _FILLER.sub("", sentence):
        return Role.FILLER
    if sentence.rstrip(" \"'”’)*$").endswith(("?", "？")):
        return Role.QUESTION
    if _SUPPOSES.match(sentence):
        return Role.SUPPOSITION
    if _PLANS.match(sentence) and not _STATES_A_RESULT.search(sentence):
        return Role.PLAN
    return Role.CLAIM


def corrects(text: str) -> bool:
    """Whether the writer takes something back."""
    return _CORRECTS.search(text) is not None


def checks(text: str) -> bool:
    """Whether it sets out to test a result, or says that one has passed a test."""
    return _CHECKS.search(text) is not None


def repeats(text: str) -> bool:
    """Whether it says that it does or says something for the second time."""
    return _REPEATS.search(text) is not None


@dataclass(frozen=True, slots=True)
class Terms:
    """The exact content of a sentence: its numbers, formulas and words."""

    numbers: frozenset[str]
    formulas: frozenset[str]
    """Without spaces and typesetting."""
    words: frozenset[str]
    """Stems, without the commonest words."""
    names: frozenset[str]
    """The stems of those words that have a capital."""
    is_negated: bool


def terms_of(text: str) -> Terms:
    plain = _SIGNS.sub(lambda sign: _SAME_SIGN[sign[0]], text)
    plain = _TYPESETTING.sub(" ", _FRACTION.sub(r"\1/\2", plain.replace(" * ", "×")))
    words = [word.lower() for word in _WORD.findall(plain)]
    pieces = ("".join(piece.split()) for piece in _PROSE.split(plain))
    return Terms(
        numbers=numbers_in(plain) | {_SPELT[word] for word in words if word in _SPELT},
        formulas=frozenset(p for p in pieces if len(p) > 2 and _OPERATOR.search(p)),
        words=_stems(words),
        names=_stems([name.lower() for name in _NAME.findall(plain)]),
        is_negated=_NEGATION.search(text) is not None,
    )


def numbers_in(text: str) -> frozenset[str]:
    """The numbers in `text`, spelt so that 1,000 and 1000.0 are one."""
    written = (number.replace(",", "") for number in _NUMBER.findall(text))
    return frozenset(n.rstrip("0").rstrip(".") if "." in n else n for n in written)


def keys_in(text: str) -> frozenset[str]:
    """The stems and numbers by which a text is looked up."""
    words = _WORD.findall(text.lower())
    return _stems(words) | numbers_in(text) | {_SPELT[word] for word in words if word in _SPELT}


def _stems(words: list[str]) -> frozenset[str]:
    return frozenset(_stem(word) for word in words if word not in _UNSTEMMED)


@lru_cache(maxsize=100_000)
def _stem(word: str) -> str:
    """Crude, but it joins `divide`, `divides` and `dividing`."""
    word = "".join(c for c in unicodedata.normalize("NFKD", word) if not unicodedata.combining(c))
    for ending in ("ing", "ied", "ies", "ed", "es", "s", "e", "y"):
        if word.endswith(ending) and len(word) - len(ending) >= 3:
            return word.removesuffix(ending)
    return word


@dataclass(frozen=True, slots=True)
class Sentence:
    """A sentence of a step, with its span in the step's text."""

    text: str
    span: tuple[int, int]
    role: Role
    terms: Terms

    @property
    def quoted(self) -> str:
        return quote(self.text)

    @property
    def is_bare(self) -> bool:
        """A name, a value or a heading, such as `Paris` or `# Answer`, which states nothing."""
        allowed = 0 if self.text.endswith((".", "!", "?")) else 1
        return len(_SMALL_WORD.findall(self.text)) <= allowed and not _RELATES.search(self.text)


def quote(text: str) -> str:
    return f"“{printable(' '.join(text.split()), _QUOTED)}”"


@lru_cache(maxsize=8_192)
def sentences_of(text: str) -> tuple[Sentence, ...]:
    return tuple(sentence_at(text[start:end], start) for start, end in sentence_spans(text))


@lru_cache(maxsize=16_384)
def sentence_at(text: str, start: int) -> Sentence:
    return Sentence(text, (start, start + len(text)), role_of(text), terms_of(text))


def sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where the sentences of `text` are. Tags and list markers belong to none."""
    untagged = _TAG.sub(lambda tag: "\n" * len(tag[0]), blanked(text, "\n"))
    for found in split_steps(untagged, rule="sentence"):
        offset = found.start or 0
        cuts = [item.end() for item in _LINE_ITEM.finditer(found.text)]
        for start, end in pairwise([0, *cuts, len(found.text)]):
            yield from _pieces(untagged, offset + start, offset + end)


def _pieces(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    while start < end and text[start].isspace():
        start += 1
    if label := _LABEL.match(text, start, end):
        start = label.end()
    while start < end:
        cut = end
        if end - start > MAX_SENTENCE_LENGTH:
            reach = start + MAX_SENTENCE_LENGTH
            cut = text.rfind(" ", reach - MAX_SENTENCE_LENGTH // 2, reach) + 1 or reach
        if piece := text[start:cut].rstrip():
            yield start, start + len(piece)
        start = cut


def adds_to(later: Sentence, earlier: Sentence) -> bool:
    """Whether `later` has a number, formula or name that `earlier` lacks, or turns it round."""
    new, old = later.terms, earlier.terms
    return not (
        new.numbers <= old.numbers
        and new.formulas <= old.formulas
        and new.is_negated == old.is_negated
        and _names(later) <= old.words
        and not _is_parallel(later.text, earlier.text)
    )


def says_the_same(later: Sentence, earlier: Sentence, cosine: float) -> bool:
    return cosine >= SAME and not adds_to(later, earlier)


def have_other_subjects(one: Sentence, other: Sentence) -> bool:
    """The same verb after different subjects, as with `Ann has 3` and `Bob has 5`."""
    first, second = (_SUBJECT.match(sentence.text.lower()) for sentence in (one, other))
    return bool(first and second and first[1] != second[1] and first[2] == second[2])


def ramp(value: float, low: float, high: float) -> float:
    """0 up to `low`, 1 from `high`, and a straight line between them."""
    return min(max((float(value) - low) / (high - low), 0.0), 1.0)


def _names(sentence: Sentence) -> frozenset[str]:
    """The names in a sentence, leaving out its first word, which always has a capital."""
    return terms_of(sentence.text.partition(" ")[2]).names


def _is_parallel(one: str, other: str) -> bool:
    """The same wording about something else, as with `the length is 5` and `the width is 5`."""
    tokens = _TOKEN.findall(one.lower()), _TOKEN.findall(other.lower())
    if len(tokens[0]) != len(tokens[1]):
        return False
    replaced = [(a, b) for a, b in zip(*tokens, strict=True) if a != b]
    return len(replaced) <= max(2, len(tokens[0]) // 5) and any(
        len(a) == 1 or a.isdigit() or terms_of(a).words - terms_of(b).words for a, b in replaced
    )
