"""Options that follow a name after commas, as in `MODEL,url=…,top-p=0.9`."""

import os
import re

from misstep.core.errors import UsageError

ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t", "\\": "\\\\"}
# A model's options hold paths and addresses, so any `,key=` starts one.
NEXT_OPTION = re.compile(r",(?=[\w-]+=)")
_UNESCAPED = {written: character for character, written in ESCAPES.items()}
_ESCAPE = re.compile("|".join(map(re.escape, _UNESCAPED)))


def split_options(text: str, prefix: str) -> tuple[str, dict[str, str]]:
    """The name and its options. An error names `prefix` and the name, but no option's value."""
    pieces = NEXT_OPTION.split(text)
    # A path that exists keeps its commas, as training runs are often named like `lr=1,seed=2`.
    ends = range(len(pieces), 1, -1)
    paths = ((n, os.path.expanduser(",".join(pieces[:n]))) for n in ends)  # noqa: PTH111
    end = next((n for n, path in paths if os.path.exists(path)), 1)  # noqa: PTH110
    name, options = ",".join(pieces[:end]), {}
    for option in pieces[end:]:
        written, _, value = option.partition("=")
        if (key := written.replace("-", "_")) in options:
            raise UsageError(f"{prefix}{name}: {key} is given twice")
        options[key] = value
    return name, options


def unescape(value: str) -> str:
    return _ESCAPE.sub(lambda match: _UNESCAPED[match[0]], value)
