"""Naming a policy: a model's folder, hub id or name on a server, or `py:MODULE:NAME`."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from misstep.core.errors import InputError, UsageError
from misstep.core.policy import Policy
from misstep.core.text.options import split_options
from misstep.core.trace import Trace
from misstep.data.reader import read_examples
from misstep.data.records import BadRow
from misstep.models.keeping import replies_folder
from misstep.models.language.loader import open_model
from misstep.models.language.options import ModelOptions
from misstep.models.policies.function import KeptPolicy, import_policy
from misstep.models.policies.language import LanguagePolicy, Prompting

MAX_EXAMPLES = 64


@dataclass(frozen=True, slots=True)
class OpenPolicy:
    policy: Policy
    settings: Mapping[str, Any]
    """What decides its steps, as rows record it. An address is left out: it may change."""
    files: tuple[Path, ...] = ()
    examples: tuple[Trace, ...] = ()
    is_local: bool = False
    """Whether it is a model on this machine, for which a small batch is as slow as a full one."""


def open_policy(
    spec: str, *, url: str | None = None, examples: Path | None = None, **flags: Any
) -> OpenPolicy:
    """`spec` may end in `ModelOptions`. `flags` are fields of `Prompting`, or None."""
    name, options = split_options(spec, "policy ")
    if url is not None and options.setdefault("url", url) != url:
        raise UsageError(f"policy {name}: give its address once, as --policy-url or as url=")
    flags = {flag: value for flag, value in flags.items() if value is not None}
    return open_named(name, options, flags, examples=examples)


def open_named(
    name: str,
    options: Mapping[str, Any],
    flags: Mapping[str, Any],
    *,
    examples: Path | None = None,
    folder: Path = Path(),
) -> OpenPolicy:
    """`name` and the paths among `options` are relative to `folder`."""
    if name.startswith("py:"):
        # Sampling flags are often passed to every run of a sweep, so only these are refused.
        if options or examples:
            flag = "--examples" if examples else f"the option {min(options)}"
            raise UsageError(f"{flag} goes with a model, but the policy {name} is a function")
        function, file = import_policy(name, folder)
        files = (file,) if file else ()
        if (kept := replies_folder()) is None:
            return OpenPolicy(function, {"policy": name}, files)
        identity = [name, file and file.is_file() and hashlib.sha256(file.read_bytes()).hexdigest()]
        return OpenPolicy(KeptPolicy(function, identity, kept), {"policy": name}, files)
    if not name.strip():
        raise UsageError("--policy needs a model's folder or name, or py:MODULE:NAME")
    prompting = Prompting(**flags, examples=_read_examples(examples) if examples else ())
    model_options = _model_options(name, options)
    model = open_model(name, model_options, folder)
    settings = {
        "policy": name,
        **model_options.model_dump(include={"dtype", "api", "tokenizer"}, exclude_defaults=True),
        **{field.name: getattr(prompting, field.name) for field in fields(prompting)},
        "examples": len(prompting.examples),
    }
    files = (examples,) if examples else ()
    policy = LanguagePolicy(model, prompting)
    return OpenPolicy(policy, settings, files, prompting.examples, model_options.url is None)


def _model_options(name: str, options: Mapping[str, Any]) -> ModelOptions:
    try:
        return ModelOptions.model_validate(options)
    except ValidationError as failure:
        first = failure.errors()[0]
        cause = first["msg"].replace("Input should", "must")
        if first["type"] == "extra_forbidden":
            cause = f"unknown option; use {', '.join(ModelOptions.model_fields)}"
        raise UsageError(f"policy {name}: {first['loc'][0]}: {cause}") from None


def _read_examples(path: Path) -> tuple[Trace, ...]:
    traces = []
    for item in islice(read_examples(path), MAX_EXAMPLES + 1):
        if isinstance(item, BadRow):
            raise InputError(f"--examples: {item}")
        if not item.example.trace.problem:
            raise InputError(f"--examples: {item.place}: the solution has no problem beside it")
        traces.append(item.example.trace)
    if len(traces) > MAX_EXAMPLES:
        raise InputError(
            f"--examples: {path} has more than the limit of {MAX_EXAMPLES}; every prompt holds all"
        )
    return tuple(traces)
