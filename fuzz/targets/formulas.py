"""Well-formed formulas. Changes to single tokens seldom give one, so they test only the parser."""

import re
from random import Random

from targets.material import to_bytes, to_text
from targets.mutating import NUMBERS, TextMutator

_LEAVES = ("0", "0", "1", "2", "3", "12", "0.5", "x", "x", "y", "n", "i", "e", r"\pi ", r"\infty ")
_SHAPES = (
    *("@ + @", "@ - @", "@ * @", "@/@", "(@)(@)", "(-@)", "(@)^{@}", "|@|", "(@)!", r"@\%"),
    *(r"\frac{@}{@}", r"\sqrt{@}", r"\sqrt[@]{@}", r"\binom{@}{@}", r"\log_{@}(@)", r"@ \pm @"),
    *(rf"\{name}(@)" for name in ("sin", "tan", "cot", "arccos", "sinh", "ln", "exp")),
    *(r"\gcd(@, @)", r"\max(@, @)", r"\lfloor @ \rfloor", r"(@ \bmod @)", "f(@)", "@_{@}"),
    *(r"\sum_{n=@}^{@} (@)", r"\prod_{n=@}^{@} (@)", r"\int_{@}^{@} @ \, dx", r"\frac{d}{dx}(@)"),
    *(r"@^\circ ", "(@, @)", r"(@, @, @) \times (@, @, @)", r"@ + @ + \dots + @"),
    *(rf"\begin{{{kind}matrix}} @ & @ \\ @ & @ \end{{{kind}matrix}}" for kind in "pv"),
)
_CLAIMS = (
    *("$@ = @$", "$@ = @$", "$@ = @ = @$", r"$@ \approx @$", "$@ < @$", r"$@ \le @ \le @$"),
    *(r"$@ \equiv @ \pmod{@}$", "So $x = @$ or $x = @$.", r"The answer is $\boxed{@}$."),
    *("Solving $@ = @$ gives $x = @$.", "Substituting $x = @$, we get $@ = @$."),
    "Dividing both sides of $@ > @$ by $@$ gives $@ > @$.",
)
_OPERAND = re.compile(r"\d+(?:\.\d+)?|\b[xyn]\b")


class FormulaMutator:
    def __init__(self, text: TextMutator) -> None:
        self._text = text

    def mutate(self, data: bytes, chance: Random) -> bytes:
        text, move = to_text(data), chance.random()
        if move < 0.3 and (operands := list(_OPERAND.finditer(text))):
            start, end = chance.choice(operands).span()
            return to_bytes(text[:start] + _filled("@", chance, 2) + text[end:])
        if move < 0.55:
            before = chance.choice([text, "1"])
            return to_bytes(f"{before} ¶ {_filled(chance.choice(_CLAIMS), chance, 2)}")
        return self._text.mutate(data, chance)


def _filled(shape: str, chance: Random, depth: int) -> str:
    def formula(_: re.Match[str]) -> str:
        if depth and chance.random() < 0.55:
            return _filled(chance.choice(_SHAPES), chance, depth - 1)
        return chance.choice(_LEAVES if chance.random() < 0.88 else NUMBERS)

    return re.sub("@", formula, shape)
