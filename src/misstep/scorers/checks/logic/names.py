"""Noun phrases that name one fixed thing, such as "Mary Ann", "the red book" or "box 2"."""

import re

from misstep.core.maths.english import LINKING_WORDS, words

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
