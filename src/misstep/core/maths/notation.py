"""What the signs and commands of LaTeX, Unicode and plain text stand for.

It also has patterns that find calculations with plain numbers without parsing the text.
"""

import re
from typing import Literal, TypeAlias

TokenKind: TypeAlias = Literal[
    "number",
    "letter",
    "name",  # words that stand for a quantity
    "word",
    "unit",
    "currency",
    "function",
    "command",  # a construct with its own syntax, such as \frac
    "operator",
    "suffix",
    "relation",
    "open",
    "close",
    "bar",
    "comma",
    "cell",  # & in an environment
    "row",  # \\ in an environment
    "begin",
    "end",
    "modulus",  # (mod n)
    "ellipsis",
    "edge",  # the delimiter of an inline formula
    "break",
    "unknown",
]


def _table(kind: TokenKind, meanings: dict[str, str]) -> dict[str, tuple[TokenKind, str]]:
    return {sign: (kind, meaning) for meaning, signs in meanings.items() for sign in signs.split()}


_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "phi chi psi omega Gamma Delta Theta Lambda Phi Psi Omega varphi varepsilon vartheta ell"
)
GREEK = dict(zip(_GREEK_NAMES.split(), "αβγδεζηθικλμνξπρστφχψωΓΔΘΛΦΨΩφεθℓ", strict=True))

FUNCTIONS = {
    name: meaning
    for meaning, names in {
        **{name: name for name in ["sin", "cos", "tan", "cot", "sec", "csc", "ln", "exp", "det"]},
        **{name: name for name in ["sinh", "cosh", "tanh", "abs", "floor", "max", "min", "cbrt"]},
        "arcsin": "arcsin asin",
        "arccos": "arccos acos",
        "arctan": "arctan atan",
        "log": "log lg",
        "sqrt": "sqrt",
        "ceil": "ceil ceiling",
        "gcd": "gcd GCD gcf GCF hcf HCF Gcd",
        "lcm": "lcm LCM Lcm",
    }.items()
    for name in names.split()
}

SIGNS: dict[str, tuple[TokenKind, str]] = {
    **{f"\\{name}": ("letter", letter) for name, letter in GREEK.items()},
    **{letter: ("letter", letter) for letter in GREEK.values()},
    **{f"\\{name}": ("function", meaning) for name, meaning in FUNCTIONS.items()},
    **_table(
        "operator",
        {
            "+": "+ ＋",
            "-": "- − – －",
            "±": r"± \pm",
            "∓": r"∓ \mp",
            "×": r"× ✕ ⨯ \times",
            "·": r"· ⋅ ∙ \cdot",
            "*": r"* ∗ \ast \*",
            "/": "/ ⁄ ∕",
            "÷": r"÷ \div",
            "^": "^",
            "_": "_",
            "mod": r"\bmod \mod",
            "choose": r"\choose",
            "over": r"\over",
        },
    ),
    **_table(
        "relation",
        {
            "=": "= == ＝",
            "≈": r"≈ ≃ ≅ ~= \approx \simeq \approxeq \doteq",
            "≠": r"≠ != =/= \ne \neq \not=",
            "<": r"< \lt",
            ">": r"> \gt",
            "≤": r"≤ ⩽ <= \le \leq \leqslant \leqq",
            "≥": r"≥ ⩾ >= \ge \geq \geqslant \geqq",
            "≡": r"≡ \equiv",
            "≢": r"≢ \not\equiv",
            "∣": r"∣ \mid",
            "∤": r"∤ \nmid \not\mid",
            "?": r"∈ ∉ ≟ := \in \notin \sim \cong \subset \subseteq \propto \parallel \perp",
        },
    ),
    **_table("suffix", {"!": "!", "%": r"% \% ％", "°": r"° º \degree", "'": r"′ \prime"}),
    **_table("currency", {"$": r"$ \$ \textdollar € £ ¥ ₹ \pounds \euro"}),
    **_table(
        "open",
        {
            "(": "( （",
            "[": r"[ \lbrack",
            "{": "{",
            "\\{": r"\{ \lbrace",
            "⌊": r"⌊ \lfloor",
            "⌈": r"⌈ \lceil",
            "⟨": r"⟨ \langle",
        },
    ),
    **_table(
        "close",
        {
            ")": ") ）",
            "]": r"] \rbrack",
            "}": "}",
            "\\}": r"\} \rbrace",
            "⌋": r"⌋ \rfloor",
            "⌉": r"⌉ \rceil",
            "⟩": r"⟩ \rangle",
        },
    ),
    **_table("bar", {"|": r"| \vert \lvert \rvert", "‖": r"‖ \| \Vert \lVert \rVert"}),
    **_table(
        "command",
        {
            "frac": r"\frac \dfrac \tfrac \cfrac",
            "binom": r"\binom \dbinom \tbinom",
            "root": r"\sqrt",
            "√": "√",
            "∛": "∛",
            "sum": r"\sum ∑ Σ",
            "product": r"\prod ∏",
            "boxed": r"\boxed \fbox",
            "vector": r"\vec \mathbf \overrightarrow \boldsymbol \bold \bm \hat",
            "overline": r"\overline \bar",
            "∠": r"∠ \angle \measuredangle",
            "△": r"△ \triangle",
            "pmod": r"\pmod",
            "circ": r"\circ",
        },
    ),
    **_table("ellipsis", {"…": r"… ⋯ ... \dots \ldots \cdots \dotsb \dotsc \dotsm"}),
    **_table(
        "break",
        {
            "⇒": r"⇒ ⟹ ⇔ ⟺ ∴ => ==> <=> \implies \Rightarrow \Longrightarrow \iff "
            r"\Leftrightarrow \Longleftrightarrow \therefore",
            "→": r"→ ⟶ -> --> \to \rightarrow \longrightarrow \mapsto",
            ";": r"; \quad \qquad — \hline",
            ".": ". 。",
            "?": "?",
            '"': '" “ ” ‘ ’ ` >>',
            "✓": r"✓ ✔ ✅ \checkmark",
            "✗": "✗ ✘ ❌",
        },
    ),
    ",": ("comma", ","),
    "，": ("comma", ","),
    "&": ("cell", "&"),
    "\\\\": ("row", "\\\\"),
    "¢": ("word", "cents"),
}

SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻ⁿˣ", "0123456789+-nx")
SUBSCRIPTS = str.maketrans("₀₁₂₃₄₅₆₇₈₉ₙ", "0123456789n")
MATRIX_ENVIRONMENTS = frozenset({"matrix", "pmatrix", "bmatrix", "vmatrix", "smallmatrix"})


NUMBER = r"\d{1,30}+(?:,\d{3}){0,9}+(?:\.\d{1,30}+)?+(?!\d)"
OPERATOR = r"(?:[-+−*×·/÷]|\\(?:times|cdot|div)(?![a-z]))"
_TERM = rf"\({{0,4}}+{NUMBER}\){{0,4}}+"
CALCULATION = rf"{_TERM}(?:(?: ?{OPERATOR} ?| x ){_TERM}){{1,30}}+"

_LABEL = r"(?:[A-Za-z][\w ]{0,40}+[:=]\s*+|[-*] |\d{1,2}[.)] )"
_SUMS_LINE = re.compile(
    rf"[ \t]*+{_LABEL}?(?:[\d\s().,$%&=>→]|{OPERATOR}| x |\\\\)++(?:[A-Za-z][a-z ]{{1,30}}+)?"
)
_CLAIM = re.compile(rf"(?<![\d.]){CALCULATION}[\s&]*+(?:=(?!=)|->|→)")


def is_only_sums(block: str) -> bool:
    """Whether a fenced block holds worked sums, such as `total = 14 * 6 = 84`, and no program."""
    lines = (line for line in block.splitlines() if line.strip())
    return all(map(_SUMS_LINE.fullmatch, lines)) and _CLAIM.search(block) is not None
