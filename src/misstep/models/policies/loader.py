"""Loading a policy from a model's folder, hub id or name on a server, or from Python code."""

import hashlib
import inspect
import os
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from misstep.core import InputError, Policy, Trace, UsageError, setting, split_options
from misstep.data import BadRow, read_examples
from misstep.models.language import ModelOptions
from misstep.models.loader import open_model, replies_folder
from misstep.models.policies.function import FunctionPolicy, KeptPolicy, import_policy
from misstep.models.policies.language import LanguagePolicy, Prompting

MAX_EXAMPLES = 64
_POLICY_MEMBERS = ("extend", "likely_cost", "batch_size", "takes_batches")


@dataclass(frozen=True, slots=True)
class OpenPolicy:
    """A policy that is ready for use, with what a job records of it."""

    policy: Policy
    settings: Mapping[str, Any]
    """What decides its steps, as rows record it. An address is left out: it may change."""
    files: tuple[Path, ...] = ()
    examples: tuple[Trace, ...] = ()
    is_local: bool = False
    """Whether it is a model on this machine, for which a small batch is as slow as a full one."""


def open_policy(
    spec: object, *, url: str | None = None, examples: Path | None = None, **prompting: Any
) -> OpenPolicy:
    """The policy for a spec, a model's folder as a path, a function or a `Policy`.

    A spec may end in `ModelOptions`. `prompting` holds fields of `Prompting`, or None.
    """
    if isinstance(spec, str):
        name, options = split_options(spec, "policy ")
    elif isinstance(spec, os.PathLike):
        name, options = os.fspath(spec), {}
    else:
        opened = _open_object(spec)
        if url is not None or examples:
            stray = setting("examples" if examples else "policy_url")
            raise _needs_a_model(stray, opened.settings["policy"])
        return opened
    if url is not None and options.setdefault("url", url) != url:
        raise UsageError(
            f"policy {name}: give its address once, as {setting('policy_url')} or as url="
        )
    prompting = {key: value for key, value in prompting.items() if value is not None}
    return open_named(name, options, prompting, examples=examples)


def open_named(
    name: str,
    options: Mapping[str, Any],
    prompting: Mapping[str, Any],
    *,
    examples: Path | None = None,
    folder: Path = Path(),
) -> OpenPolicy:
    """The policy with this name. It and the paths among `options` are relative to `folder`."""
    if name.startswith("py:"):
        # Sampling settings are often passed to every run of a sweep, so only these are refused.
        if options or examples:
            stray = setting("examples") if examples else f"the option {min(options)}"
            raise _needs_a_model(stray, name)
        function, file = import_policy(name, folder)
        files = (file,) if file else ()
        if (kept := replies_folder()) is None:
            return OpenPolicy(function, {"policy": name}, files)
        identity = [name, file and file.is_file() and hashlib.sha256(file.read_bytes()).hexdigest()]
        return OpenPolicy(KeptPolicy(function, identity, kept), {"policy": name}, files)
    if not name.strip():
        raise UsageError(f"{setting('policy')} needs a model's folder or name, or py:MODULE:NAME")
    how = Prompting(**prompting, examples=_read_examples(examples) if examples else ())
    model_options = _model_options(name, options)
    model = open_model(name, model_options, folder)
    settings = {
        "policy": name,
        **model_options.model_dump(include={"dtype", "api", "tokenizer"}, exclude_defaults=True),
        **{field.name: getattr(how, field.name) for field in fields(how)},
        "examples": len(how.examples),
    }
    files = (examples,) if examples else ()
    policy = LanguagePolicy(model, how)
    return OpenPolicy(policy, settings, files, how.examples, model_options.url is None)


def _open_object(thing: Any) -> OpenPolicy:
    """A function or a `Policy`. Nothing says when its code changes, so its steps are not cached."""
    name = getattr(thing, "__name__", type(thing).__name__)
    if all(hasattr(thing, member) for member in _POLICY_MEMBERS):
        return OpenPolicy(thing, {"policy": name})
    if hasattr(thing, "save_pretrained"):  # callable, but not with a problem and its steps
        raise UsageError(f"{setting('policy')} takes a model's folder, not a loaded {name}")
    if not callable(thing):
        raise UsageError(
            f"{setting('policy')} must be a model's folder or name, or a function "
            f"(problem, steps) -> next step, not {reprlib.repr(thing)}"
        )
    if inspect.iscoroutinefunction(thing):
        raise UsageError(f"policy {name} must be a plain function, not an `async def`")
    return OpenPolicy(FunctionPolicy(thing, name), {"policy": name})


def _needs_a_model(stray: str, name: str) -> UsageError:
    return UsageError(f"{stray} goes with a model, but the policy {name} is a function")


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
    traces, name = [], setting("examples")
    for item in islice(read_examples(path), MAX_EXAMPLES + 1):
        if isinstance(item, BadRow):
            raise InputError(f"{name}: {item}")
        if not item.example.trace.problem:
            raise InputError(f"{name}: {item.place}: the solution has no problem beside it")
        traces.append(item.example.trace)
    if len(traces) > MAX_EXAMPLES:
        raise InputError(
            f"{name}: {path} has more than the limit of {MAX_EXAMPLES}; every prompt holds all"
        )
    return tuple(traces)
