"""The settings that name a policy and say how it samples."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from misstep.core import Config, Option

if TYPE_CHECKING:
    from misstep.models.policies.loader import OpenPolicy

_POLICY = "The policy"

POLICY = Option(
    "A model's folder or hub id, its name on a server, or py:MODULE:NAME. "
    "Options follow after commas: MODEL,cache=DIR,concurrency=32.",
    "SPEC",
    _POLICY,
)


class SamplingOptions(Config):
    """How a policy samples. The job's config adds `policy` itself, which it may not need."""

    policy_url: Annotated[
        str | None, Option("An OpenAI-compatible server that runs it.", "URL", _POLICY)
    ] = None
    system: Annotated[
        str | None,
        Option(
            "The system prompt. The default asks for steps and a boxed answer.", "TEXT", _POLICY
        ),
    ] = None
    examples: Annotated[Path | None, Option("Solved problems to show first.", "FILE", _POLICY)] = (
        None
    )
    separator: Annotated[
        str | None, Option(r"What ends a step (\n\n).", "TEXT", _POLICY, escaped=True)
    ] = None
    temperature: Annotated[float | None, Option("For sampling (0.8).", "T", _POLICY)] = None
    top_p: Annotated[float | None, Option("For nucleus sampling (1).", "P", _POLICY)] = None
    max_tokens: Annotated[
        int | None, Option("The longest completion, in tokens (2048).", "N", _POLICY, min=1)
    ] = None
    max_step_tokens: Annotated[
        int | None,
        Option("The longest completion when one step is asked for (512).", "N", _POLICY, min=1),
    ] = None

    def open_policy(self, spec: Any) -> "OpenPolicy":
        """The policy for a spec, a model's folder as a path, a function or a `Policy`."""
        from misstep.models.policies.loader import open_policy

        sampling = {name: getattr(self, name) for name in SamplingOptions.model_fields}
        return open_policy(spec, url=sampling.pop("policy_url"), **sampling)
