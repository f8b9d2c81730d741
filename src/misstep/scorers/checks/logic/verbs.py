"""As much English grammar as it takes to match "did not go" with "went"."""

import re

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
