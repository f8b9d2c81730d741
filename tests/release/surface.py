"""Lists all that users may rely on, one fact a line, and keeps the list in surface.txt.

    python tests/release/surface.py

adds what is new. It drops no line unless it is given --breaking, which no release should need.
"""

import dataclasses
import enum
import importlib
import inspect
import os
import re
import subprocess
import sys
import typing
from contextlib import contextmanager
from pathlib import Path

import httpx
from pydantic import BaseModel
from typer.main import get_command

FILE = Path(__file__).with_suffix(".txt")
HEADER = """\
# What later releases must keep. tests/release/test_surface.py compares it with the code.
# To record an addition, run: python tests/release/surface.py
"""
MODULES = (
    "misstep",
    "misstep.credit",
    "misstep.integrations.transformers",
    "misstep.integrations.trl",
    "misstep.integrations.verl",
)
REACHED = (
    "core.trace:Message",
    "core.trace:Reference",
    "core.trace:Tool",
    "core.trace:ToolCall",
    "core.trace:ToolResult",
)
"""Users read the fields of these in a `Trace`, but never import them."""
ONLY_RETURNED = {"Cost", "ScoredStep", "ScoredTrace", "Credit"}
UNDOCUMENTED = {
    "Step": {"prose", "message"},
    "Trace": {"is_open"},
    "ReadExample": {"of", "trace_for", "with_reference"},
    "ToolCall": {"id", "takes_json"},
    "Tokens": {"spelt", "before", "within"},
    "LivePolicy": {
        *("read", "sample", "slopes", "log_ratios", "learn_outcomes"),
        *("prompt_ids", "reply_ids", "encode", "has_ended"),
    },
    "WatchCallback": {"on_step_end", "on_save", "on_train_end"},
}
"""Members that serve other parts of Misstep, and may change."""
CHOICES = {
    "--aggregate": "core.aggregation:AGGREGATES",
    "--ensemble": "scorers.combine.ensemble:RULES",
    "--split": "core.text.splitting:RULES",
    "calibrate --method": "evaluation.curves:FITS",
    "label --format": "training.labels.config:FORMATS",
    "label --method": "training.labels.config:METHODS",
    "pairs --format": "training.pairs.config:PairsConfig.format",
    "pairs --level": "training.pairs.config:PairsConfig.level",
    "pairs --rank-by": "training.pairs.config:PairsConfig.rank_by",
    "search --leaf-value": "search.config:LEAF_VALUES",
    "search --method": "search.config:METHODS",
    "select --method": "search.config:SELECTION_METHODS",
    "train --after-error": "training.prm.config:AFTER_ERROR",
    "train --balance": "training.prm.config:BALANCES",
    "train --neutral": "training.prm.config:NEUTRAL_LABELS",
    "train --objective": "training.prm.config:OBJECTIVES",
    "a checkpoint's layout": "models.prm.layouts:LAYOUTS",
    "a step's status": "core.scored:Status",
}
TABLES = {
    "recipe": "scorers.recipe:RecipeFile",
    "recipe, an ensemble's part": "scorers.combine.ensemble:EnsemblePart",
    "recipe, table rl": "training.rl.config:RLTable",
    "recipe, table flywheel": "app.flywheel.config:FlywheelTable",
    "recipe, table search": "app.flywheel.config:SearchTable",
    "recipe, table label": "app.flywheel.config:LabelTable",
    "recipe, table train": "app.flywheel.config:TrainTable",
    "rubric item": "scorers.rubric_file:RubricItem",
    "a checkpoint's misstep.json": "models.prm.declaration:Declaration",
    "options of a model": "models.language:ModelOptions",
    "options of select --judge": "search.tournaments:ComparePart",
}
REQUIRED = " (required)"
_EMPTY = inspect.Parameter.empty
_MAX_DEFAULT_LENGTH = 40


def current():
    """The facts about each thing, as {thing: [fact, ...]}."""
    parts = (_python(), _commands(), _names(), _routes())
    return {thing: list(facts) for part in parts for thing, facts in part}


def _inner(place):
    module, name = place.split(":")
    return getattr(importlib.import_module(f"misstep.{module}"), name)


def _default(value):
    """A long one is a prompt, whose wording may improve."""
    if value is _EMPTY:
        return REQUIRED
    shown = repr(str(value) if isinstance(value, Path | enum.Enum) else value)
    return f" = {shown if len(shown) <= _MAX_DEFAULT_LENGTH else '...'}"


def _python():
    for module in map(importlib.import_module, MODULES):
        yield f"python {module.__name__}", sorted(module.__all__)
        for name in sorted(module.__all__):
            if callable(thing := getattr(module, name)):
                yield from _callable(f"python {module.__name__}.{name}", thing)
    for kind in map(_inner, REACHED):
        yield f"python, a trace's {kind.__name__}", _members(kind)
    yield "python, an example that was read", _members(_inner("app.api.rows:ReadExample"))


def _callable(name, thing):
    if not isinstance(thing, type):
        yield name, _parameters(thing)
    elif issubclass(thing, enum.Enum):
        yield name, [f"{member.name} = {member.value!r}" for member in thing]
    else:
        is_built = "__init__" in vars(thing) and not getattr(thing, "_is_protocol", False)
        is_returned = thing.__name__ in ONLY_RETURNED or ".app." in thing.__module__
        is_built = is_built and not is_returned
        built = (
            _parameters(thing.__init__, UNDOCUMENTED.get(thing.__name__, ())) if is_built else []
        )
        yield name, [*built, *(members := _members(thing))]
        for member in (one[1:] for one in members):
            if inspect.isfunction(method := getattr(thing, member, None)):
                yield f"{name}.{member}", _parameters(method)


def _members(kind):
    fields = [f.name for f in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    ours = (name for base in kind.__mro__ if "misstep" in base.__module__ for name in vars(base))
    own = {name for name in (*fields, *ours) if name[0] != "_" or name == "__call__"}
    return [f".{name}" for name in sorted(own - UNDOCUMENTED.get(kind.__name__, set()))]


def _parameters(function, without=()):
    parameters = inspect.signature(function).parameters.values()
    facts = []
    for place, one in enumerate((one for one in parameters if one.name != "self"), 1):
        if one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            facts.append(f"further {'arguments' if one.kind is one.VAR_POSITIONAL else 'keywords'}")
        elif one.name not in without:
            where = "keyword" if one.kind is one.KEYWORD_ONLY else f"argument {place}:"
            facts.append(f"{where} {one.name}{_default(one.default)}")
    return facts


def _commands():
    program = get_command(_inner("app.cli.app:make_app")())
    for name, command in {"": program, **dict(sorted(program.commands.items()))}.items():
        arguments = [one for one in command.params if one.param_type_name == "argument"]
        facts = [
            f"argument {place}: {'one' if one.nargs == 1 else 'several'}{REQUIRED * one.required}"
            for place, one in enumerate(arguments, 1)
        ]
        flags = (fact for one in command.params if one not in arguments for fact in _flag(one))
        yield f"misstep {name}".strip(), [*facts, *sorted(flags)]


def _flag(flag):
    first, *others = flag.opts
    yield from (f"{name} is {first}" for name in others)
    if flag.is_flag:
        yield from (first, *flag.secondary_opts)
    else:
        default = "" if flag.default is None else _default(flag.default)
        yield f"{first} VALUE{'...' * flag.multiple}{REQUIRED if flag.required else default}"


def _choices(place):
    """The members of a table, or the choices of a config's field."""
    module, _, name = place.partition(":")
    config, _, field = name.partition(".")
    found = _inner(f"{module}:{config}")
    return _inner("core.config:settings_of")(found)[field].option.choices if field else found


def _names():
    for name, place in CHOICES.items():
        yield f"values of {name}", sorted(map(str, _choices(place)))
    for kind, traits in sorted(_inner("scorers.kinds:KINDS").items()):
        specs = [":".join([f"spec {kind}", *traits.arguments])] * bool(traits.spelling)
        yield f"scorer {kind}", [*specs, *_keys(_inner("scorers.kinds:config_class")(kind))]
    for kind, rule in sorted(_inner("scorers.rules.scorer:KINDS").items()):
        yield f"rule {kind}", _keys(rule)
    options_of = _inner("credit.traits:parameters_of")
    roles = {"advantage": "ADVANTAGES", "reward": "REWARDS", "gate": "GATES"}
    for role, table in roles.items():
        for kind, function in sorted(_inner(f"credit.parts:{table}").items()):
            options = sorted(options_of(function).items())
            yield f"credit {role} {kind}", [key + _default(one.default) for key, one in options]
    for name, place in TABLES.items():
        yield name, _keys(_inner(place))


def _keys(model, prefix=""):
    for name, field in sorted(model.model_fields.items()):
        if (key := prefix + (field.alias or name)) == "kind" or name in getattr(
            model, "without", ()
        ):
            continue
        default = _EMPTY if field.is_required() else field.get_default(call_default_factory=True)
        yield key + ("" if default is None else _default(default))
        for kind in (field.annotation, *typing.get_args(field.annotation)):
            if typing.get_origin(kind) is typing.Literal:
                yield from (f"{key} may be {value!r}" for value in typing.get_args(kind))
            elif inspect.isclass(kind) and BaseModel in getattr(kind, "__mro__", ()):
                yield from _keys(kind, f"{key}.")


@contextmanager
def _server():
    command = [sys.executable, "-m", "misstep", "serve", "--port", "0", "--workers", "1"]
    env = os.environ | {"MISSTEP_API_KEY": ""}
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://[\d.:]+", server.stdout.readline())[0]
            with httpx.Client(base_url=url, trust_env=False, timeout=120) as client:
                yield client
        finally:
            server.kill()


def _routes():
    with _server() as client:
        described, metrics = client.get("/openapi.json").json(), client.get("/metrics").text
        pages = [page for page in ("/docs", "/openapi.json") if client.get(page).is_success]
    yield from ((f"GET {page}", []) for page in pages)
    for path, methods in sorted(described["paths"].items()):
        for method, route in methods.items():
            request = _fields(_schema(route.get("requestBody", {})), described)
            reply = _fields(_schema(route["responses"]["200"]), described)
            facts = [f"request {name}{REQUIRED * needed}" for name, needed in request]
            facts += dict.fromkeys(f"reply {name}" for name, _ in reply)
            yield f"{method.upper()} {path}", facts
    yield "metrics", sorted(re.findall(r"^# TYPE (misstep_\w+(?<!_created) \w+)", metrics, re.M))


def _schema(body):
    return body.get("content", {}).get("application/json", {}).get("schema", {})


def _fields(schema, described, prefix=""):
    if "$ref" in schema:
        schema = described["components"]["schemas"][schema["$ref"].rpartition("/")[2]]
    for inner in (*schema.get("anyOf", ()), *filter(None, [schema.get("items")])):
        yield from _fields(inner, described, prefix)
    for name, inner in sorted(schema.get("properties", {}).items()):
        yield prefix + name, name in schema.get("required", ())
        yield from _fields(inner, described, f"{prefix}{name}.")


def as_text(surface):
    blocks = ("\n    ".join([thing, *facts]) for thing, facts in surface.items())
    return HEADER + "".join(f"\n{block}\n" for block in blocks)


def from_text(text):
    blocks = (block.strip().split("\n    ") for block in text.split("\n\n")[1:])
    return {thing: facts for thing, *facts in blocks}


def compare(pinned, found):
    """What would break a user, and what is only new. A new demand on an old thing breaks."""
    broken = [f"{thing}: is gone" for thing in pinned if thing not in found]
    added = [f"{thing}: is new" for thing in found if thing not in pinned]
    for thing in filter(found.__contains__, pinned):
        old, new = pinned[thing], found[thing]
        broken += [f"{thing}: `{fact}` is gone or changed" for fact in old if fact not in new]
        for fact in (fact for fact in new if fact not in old):
            (broken if fact.endswith(REQUIRED) else added).append(f"{thing}: `{fact}` is new")
    return broken, added


def main():
    found = current()
    broken, added = compare(from_text(FILE.read_text(encoding="utf-8")), found)
    if broken and "--breaking" not in sys.argv:
        sys.exit("\n".join([*broken, "These would break users. To record them, add --breaking."]))
    FILE.write_text(as_text(found), encoding="utf-8")
    print(f"Wrote {FILE.name}: {len(added)} additions, {len(broken)} breaking changes")


if __name__ == "__main__":
    main()
