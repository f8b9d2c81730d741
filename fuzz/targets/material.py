"""Seeds and dictionaries, read from the repository so that they keep up with the code."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
_PHRASE = re.compile(r"\\\\[A-Za-z]+|(?<!\\)[A-Za-z][A-Za-z' ]+|[^\x00-\x7f]")


def to_text(data: bytes) -> str:
    """A stray byte becomes half a surrogate pair, which JSON and Python callers can send too."""
    return data.decode(errors="surrogateescape")


def to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def literals(*patterns: str) -> list[str]:
    """The strings in the Python files that match, without docstrings."""
    found: dict[str, None] = {}
    for path in sorted(path for pattern in patterns for path in ROOT.glob(pattern)):
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        values = (n.value for n in nodes if isinstance(n, ast.Constant) and n not in docstrings)
        found |= dict.fromkeys(value for value in values if isinstance(value, str) and value)
    return list(found)


def words(*patterns: str) -> list[str]:
    """What these modules look for. Coverage cannot lead a fuzzer through a regular expression."""
    texts = literals(*(f"src/misstep/{pattern}" for pattern in patterns))
    phrases = (phrase.replace("\\\\", "\\") for text in texts for phrase in _PHRASE.findall(text))
    pieces = (piece for phrase in phrases for piece in [phrase, *phrase.split()])
    return sorted({text for text in (*texts, *pieces) if len(text) <= 40})
