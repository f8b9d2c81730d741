"""The words with which a writer takes back, reconsiders or rejects a statement."""

import re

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
