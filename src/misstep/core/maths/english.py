"""The English words that matter to a formula in prose, and the cues that take a statement back."""

import re


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


NUMBER_WORDS = {
    **{
        word: value
        for value, word in enumerate(
            "zero one two three four five six seven eight nine ten eleven twelve thirteen "  # noqa: SIM905
            "fourteen fifteen sixteen seventeen eighteen nineteen".split()
        )
    },
    **{
        word: 20 + 10 * place
        for place, word in enumerate(
            ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
        )
    },
}

LINKING_WORDS = words(
    "and or but so then thus hence therefore is are was were be been being which that who where "
    "when while if since because as gives give giving given get gets getting got has have had "
    "having we he she they it you i will would can could should must means meaning implies "
    "yields becomes leaves leaving makes making equals equal with let now also not no there this "
    "these those do does did ie eg otherwise than need needs find obtain know see such at"
)
"""Words that end a noun phrase, so they are never part of a unit or of a quantity's name."""

SHORT_WORDS = LINKING_WORDS | words(
    "a an the of to in on by for per all any its his her our my up us out off one two six ten how "
    "why was new old sum set try use add top end day way row odd age yes men boy box car cat dog "
    "egg bag cup pen toy tax fee net pay buy eat ate ran run put say mom dad son kid red big low "
    "am pm st nd rd th vs etc mod him me go oh ok hmm too yet via far few got non own gas tip art"
)

MEASURES: dict[str, str] = {
    word: f"{dimension}:{spellings.split('/')[0]}"
    for dimension, units in {
        "time": "second/sec/s minute/min hour/hr/h day week/wk fortnight month year/yr decade "
        "century/centuries am/pm/o'clock",
        "length": "mm/millimeter/millimetre cm/centimeter/centimetre m/meter/metre dm "
        "km/kilometer/kilometre inch/inche foot/feet/ft yard/yd mile/mi acre hectare mph kph",
        "mass": "mg/milligram g/gram kg/kilogram/kilo ounce/oz pound/lb ton/tonne",
        "volume": "ml/milliliter/millilitre l/liter/litre cup pint quart/qt gallon/gal "
        "teaspoon/tsp tablespoon/tbsp",
        "money": "dollar/$/buck/usd cent/penny/pennie/pence nickel dime quarter",
        "count": "dozen pair hundred thousand/k million billion trillion half/halve third fourth "
        "fifth sixth eighth tenth hundredth",
        "angle": "degree radian/rad revolution",
        "data": "kb/kilobyte mb/megabyte gb/gigabyte tb byte bit",
        "power": "w/watt kw/kilowatt kwh wh",
        "prefixed": "ma mv kv kj kn kpa khz mhz ghz ms mmol",
    }.items()
    for spellings in units.split()
    for word in spellings.split("/")
}
"""Units that convert into one another, each spelling mapped to `dimension:unit`."""


def singular(word: str) -> str:
    word = word.lower()
    return word[:-1] if len(word) > 2 and word.endswith("s") else word


_ADMITS = (
    r"(?:that|this|it|which|above|step \d+|line|result|calculation|value|\d)"
    r"(?:['’]s| is| was| seems| looks) (?:\w+ly )?"
    r"(?:wrong|incorrect|not (?:right|correct)|a (?:mistake|slip|typo)|an error)"
    r"|(?:that|this|it) (?:isn['’]t|wasn['’]t|can['’]t be|cannot be) (?:right|correct)"
    r"|(?<!not )(?<!n't )(?<!if i )(?<!n't think i )(?<!never )"
    r"made (?:an? |some )(?:\w+ )?(?:mistake|error|slip)|other way a?round"
    r"|there(?:['’]s| is| was) an? (?:\w+ )?(?:mistake|error)"
    r"|i (?:miscalculated|miscounted|was wrong|messed up)|my (?:mistake|bad)"
    r"|(?:scratch|ignore|disregard|forget) (?:that|the (?:above|previous|last))"
    r"|start (?:over|again)"
)
WITHDRAWS = re.compile(_ADMITS, re.IGNORECASE)
RECONSIDERS = re.compile(
    _ADMITS + r"|\b(?:wait|actually|oops|whoops|hold on|hmm+|sorry|no(?=[,.!:])|i mean|rather|"
    r"should (?:be|have been)|correct(?:ion|ing|ed)|correct (?:value|result|that|this)|mistake|"
    r"re-?(?:calculat|comput|check|do|evaluat)\w*|double[- ]check(?:ing)?)\b",
    re.IGNORECASE,
)
NAMES_A_STEP = re.compile(r"(?<!^)\bstep (\d{1,4})\b", re.IGNORECASE)
REJECTS = re.compile(
    r"\b(?:false|untrue|contradict\w*|impossible|absurd|invalid|inconsistent|extraneous|reject\w*|"
    r"discard\w*|fails?|violat\w+|nope|nonsens\w+|no (?:\w+ ){0,2}solutions?|never (?:true|holds)|"
    r"(?:not|\w+n't|cannot) (?:\w+ ){0,2}(?:true|possible|valid|hold|work|satisf\w+|equal|match|"
    r"solutions?|roots?|the case|make sense|consistent|happen|fit|help\w*|the same))\b"
    r"|✗|^[,(] no [.)]"
)
