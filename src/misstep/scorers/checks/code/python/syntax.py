"""Parsing Python, and telling a syntax error from text that was never meant to be whole Python."""

import ast
import re
import warnings

_NOTEBOOK = re.compile(r"[ \t]*+(?:%\w|!\w|\?\w|[\w.]++\?+\s*\Z|(?:\$ )?(?:pip3?|conda) install )")
_NOT_PYTHON = re.compile(
    r"^(?:@@ |[-+]{3} |[-+](?:[ \t]|def |import )|%%\w|\$ |python3? \S|Traceback \(|In \[|Out\[)"
    r"|^[ \t]*+(?:sage: |cdef |cpdef |//|\d+[:|.]? +[a-z]|end\w*+[ \t]*+$|[\w /-]++\.py:?$)"
    r"|[{};][ \t]*+$(?<![\w\"')\]]\})(?<![ \t]\})(?<!^\})(?<![=(,:\[] \{)(?<![(\[]\{)",
    re.MULTILINE,
)
_PLACEHOLDER = re.compile(r"\.\.\.|[…←→≤≥≠∈∑]|<[A-Za-z][\w '-]{0,60}>|<-|\{\{|\?\?\?|\\[a-z]{2}")
_NEWER = re.compile(
    r"\s*(?:type \w+|(?:async )?(?:def|class) \w+\[|except\*? [\w.]+,|lazy (?:import|from) )"
    r"|.*?\bt[\"']"
)
_STRING_OR_COMMENT = re.compile(r"\"[^\"]*+\"|'[^']*+'|#.*")
_WORDS = re.compile(r"\b([A-Za-z]\w*+)(?= ++([A-Za-z]\w*+))")
_CONTINUING_CLAUSE = re.compile(r"\s*(?:elif|else|except|finally|case)\b")
_SIGNATURE = re.compile(
    r"(?:async )?(?:def|class) \w++(?:\(.*\))?(?: -> .+)?|[\w.]++\(.*(?:\) -> .+|\[,.*)"
)
_KEYWORDS = frozenset(
    "and as assert async await class def del elif else except for from global if import in is "  # noqa: SIM905
    "lambda nonlocal not or raise return while with yield match case print".split()
)
TOO_LARGE = "it is too large to parse"
_OUT_OF_PLACE = ("outside", "not properly in loop", "no binding for nonlocal", "nonlocal decl")


def is_notebook_line(text: str) -> bool:
    return _NOTEBOOK.match(text) is not None


def parse(source: str) -> ast.Module | SyntaxError:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source + "\n")
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        return SyntaxError("too many nested parts, or a character that is not text")


def scope_error(tree: ast.Module) -> SyntaxError | None:
    """What is wrong beyond the grammar, such as `return` outside a function. Nothing is run."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            compile(tree, "<step>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        return SyntaxError("too many nested parts")
    return None


def is_unfinished(source: str, error: SyntaxError) -> bool:
    """Whether more lines could make it whole."""
    last = source.rstrip().count("\n") + 1
    header = re.search(r"indented block after .* on line (\d+)", error.msg)
    expects_except = "'finally' block" in error.msg and (error.lineno or 0) >= last
    return (
        "never closed" in error.msg
        or "unterminated triple" in error.msg
        or expects_except
        or (header is not None and _is_last(int(header[1]), source))
        or source.rstrip().rpartition("\n")[2].lstrip().startswith("@")
    )


def _is_last(header: int, source: str) -> bool:
    """Whether nothing but comments follows the header that begins on this line."""
    rest = (_STRING_OR_COMMENT.sub("", line[:2000]).strip() for line in source.split("\n"))
    code = list(filter(None, list(rest)[header - 1 :]))
    return [line.endswith(":") for line in code] == [False] * (len(code) - 1) + [True]


def excuse(source: str, error: SyntaxError) -> str:
    """Why `error` is not certainly a mistake, or nothing if it is."""
    lines = source.split("\n")
    line = lines[min(error.lineno or 1, len(lines)) - 1][:2000]
    code = _STRING_OR_COMMENT.sub("0", line)
    if error.lineno is None or "too many" in error.msg or "Exceeds the limit" in error.msg:
        return TOO_LARGE
    if _NOT_PYTHON.search(source):
        return "it is a diff, a transcript or another language"
    if _NEWER.match(line) or "f-string" in error.msg or re.search(r"\bf[\"'].*\{", line):
        return "it may be written for a later Python"
    pairs = _WORDS.findall(code)
    in_words = sum(not {first, second} & _KEYWORDS for first, second in pairs)
    is_elided = any(one.strip() in ("...", "…") for one in lines)
    if _PLACEHOLDER.search(code) or is_elided or (in_words and len(pairs) > 1):
        return "it is pseudo-code"
    is_cut = is_unfinished(source, error) and (
        "never closed" not in error.msg or source.rstrip().endswith(tuple(",([{"))
    )
    before = lines[max(error.lineno - 2, 0)].lstrip()
    if (
        is_cut
        or _CONTINUING_CLAUSE.match(source)
        or source[:1].isspace()
        or any(words in error.msg for words in _OUT_OF_PLACE)
        or ("indented block" in error.msg and before.startswith("#"))
        or all(_SIGNATURE.fullmatch(one[:500].strip()) for one in lines if one.strip())
        or (len(lines) == 1 and re.match(r"(?:if|for|while|with|lambda)\b[^:]*\Z|[\"'].*: ", line))
    ):
        return "it is a fragment"
    return ""
