"""Whether two sentences say the same. Embeddings alone call `x = 3` and `x = 4` the same."""

import re

from misstep.scorers.properties.sentences import Sentence, terms_of

SAME = 0.82
"""The cosine from which sentences with the same exact content are taken to say the same."""
_SUBJECT = re.compile(
    r"(?:(?:so|and|then|now|the)\b,? |\$|\\\( ?)*+(?!(?:s?he|it|they|this|that|i|we)\b)"
    r"([\w'’]+) ?(=|(?<= )\w+)"
)
_TOKEN = re.compile(r"\w+")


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
    """Any word has a capital at the start of a sentence."""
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
