"""Words that lead up to a clause and leave it asserted. After any others, it is not read."""

import re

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
