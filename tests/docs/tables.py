"""Fills the manual's tables of settings from the config models.

    python tests/docs/tables.py [PAGE...]

A table stands between `<!-- settings: NAME -->` and `<!-- end -->`. NAME is one of:

- a command, for its own settings and the shared ones that it takes;
- a heading of shared settings, such as `Scoring`;
- `scorer KIND`, for the keys of that kind of scorer;
- `keys MODULE:CLASS`, for the keys of any other TOML table;
- `own MODULE:CLASS`, for those of them that it does not inherit.
"""

import ast
import enum
import inspect
import itertools
import json
import re
import sys
import textwrap
from pathlib import Path
from pkgutil import resolve_name

from misstep.app.api.jobs import help_text
from misstep.app.cli.app import COMMANDS, load_command
from misstep.app.cli.command import flags_of
from misstep.app.flags import as_flag
from misstep.core.config import CostOptions, Option, settings_of
from misstep.data.options import ReadingOptions, RunOptions
from misstep.models.policies.options import SamplingOptions
from misstep.scorers.kinds import config_class
from misstep.scorers.options import ScoringOptions

DOCS = Path(__file__).parents[2] / "docs"
TABLE = re.compile(r"(<!-- settings: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
SHARED = {
    "Reading": ReadingOptions,
    "Scoring": ScoringOptions,
    "Sampling": SamplingOptions,
    "Cost": CostOptions,
    "Long runs": RunOptions,
}
SHARED_PAGE = DOCS / "reference/commands.md"


def filled(page):
    text = page.read_text("utf-8")
    return TABLE.sub(lambda found: f"{found[1]}{table(found[2], page)}\n{found[3]}", text)


def table(name, page):
    kind, _, rest = name.partition(" ")
    if name in SHARED:
        return grid("Flag", map(flag_row, settings_of(SHARED[name]).values()))
    if name in COMMANDS:
        return command_table(load_command(name), page)
    model = config_class(rest) if kind == "scorer" else resolve_name(f"misstep.{rest}")
    return key_table(model, only_own=kind == "own")


def grid(heading, rows):
    lines = ("| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows)
    return "\n".join([f"| {heading} | Default | Meaning |", "|---|---|---|", *lines])


def shown(default):
    if default is None or default is False or default in ((), [], {}):
        return ""
    default = default.value if isinstance(default, enum.Enum) else default
    text = json.dumps(default, default=str, ensure_ascii=False)
    text = text[1:-1] if isinstance(default, str | Path) and default else text
    return f"`{text}`" if len(text) <= 40 else "built in"


def flag_row(field, spellings=None):
    option = field.option
    if option.positional:
        typed = f"`{option.metavar}`"
    else:
        names = "/".join(flags_of(field, spellings)).split("/")
        typed = ", ".join(f"`{name} {option.metavar or ''}`".replace(" `", "`") for name in names)
    meaning = help_text(option, lambda *named: f"`{as_flag(*named)}`")
    return typed, "required" if field.is_required else shown(field.default), meaning


def command_table(command, page):
    config = command.config_type()
    own, shared = settings_of(config).copy(), []
    folder = "" if page.parent == SHARED_PAGE.parent else "../reference/"
    for name, group in SHARED.items():
        if issubclass(config, group):
            lacking = [f"`{as_flag(key)}`" for key in settings_of(group) if key not in own]
            own = {key: one for key, one in own.items() if settings_of(group).get(key) != one}
            link = f"[{name.lower()}]({folder}commands.md#{name.lower().replace(' ', '-')})"
            shared.append(link + f" (without {', '.join(lacking)})" * bool(lacking))
    rows = [flag_row(field, command.flags.get(name)) for name, field in own.items()]
    rows += [(f"`{as_flag(name)}`", "", text) for name, text in command.switches.items()]
    also = f"\n\nIt also takes the settings for {', '.join(shared)}." * bool(shared)
    return grid("Flag", rows) + also


def key_table(model, only_own):
    docstrings = {}
    for base in reversed(model.__mro__):
        if base.__module__.startswith("misstep"):
            body = ast.parse(textwrap.dedent(inspect.getsource(base))).body[0].body
            for field, after in itertools.pairwise(body):
                if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                    docstrings[field.target.id] = " ".join(after.value.value.split())
    rows = []
    for name, field in model.model_fields.items():
        if name == "kind" or name in getattr(model, "without", ()):
            continue
        if only_own and name not in inspect.get_annotations(model):
            continue
        options = [one for one in field.metadata if isinstance(one, Option)]
        text = options and help_text(options[-1], lambda key, value: f"`{value or key}`")
        text = text or field.description or docstrings.get(name)
        assert text, f"{model.__name__}.{name} needs a docstring"
        default = field.get_default(call_default_factory=True)
        default = "required" if field.is_required() else shown(default)
        rows.append((f"`{field.alias or name}`", default, text))
    return grid("Key", rows)


if __name__ == "__main__":
    for path in [Path(name).resolve() for name in sys.argv[1:]] or DOCS.rglob("*.md"):
        path.write_text(filled(path), encoding="utf-8")
