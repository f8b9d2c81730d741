"""The flags that name a policy and say how it samples."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from misstep.core.text.options import unescape

if TYPE_CHECKING:
    from misstep.models.policies.loader import OpenPolicy


def _option(metavar: str, text: str, **more: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="The policy", **more)


POLICY = _option(
    "SPEC",
    "A model's folder or hub id, its name on a server, or py:MODULE:NAME. "
    "Options follow after commas: MODEL,cache=DIR,concurrency=32.",
)
# fmt: off
_Url = Annotated[str | None, _option("URL", "An OpenAI-compatible server that runs it.")]
_System = Annotated[str | None, _option(
    "TEXT", "The system prompt. The default asks for steps and a boxed answer.")]
_Examples = Annotated[Path | None, _option("FILE", "Solved problems to show first.")]
_Separator = Annotated[str | None, _option("TEXT", r"What ends a step (\n\n).")]
_Temperature = Annotated[float | None, _option("T", "For sampling (0.8).")]
_TopP = Annotated[float | None, _option("P", "For nucleus sampling (1).")]
_MaxTokens = Annotated[int | None, _option("N", "The longest reply, in tokens (2048).", min=1)]
_MaxStepTokens = Annotated[int | None, _option(
    "N", "The longest reply when one step is asked for (512).", min=1)]
# fmt: on


@dataclass(frozen=True, slots=True)
class Sampling:
    policy_url: _Url = None
    system: _System = None
    examples: _Examples = None
    separator: _Separator = None
    temperature: _Temperature = None
    top_p: _TopP = None
    max_tokens: _MaxTokens = None
    max_step_tokens: _MaxStepTokens = None

    @property
    def given(self) -> list[str]:
        names = (name for name, value in asdict(self).items() if value is not None)
        return [f"--{name.replace('_', '-')}" for name in names]

    def open(self, spec: str) -> "OpenPolicy":
        from misstep.models.policies.loader import open_policy

        flags = asdict(self)
        flags["separator"] = self.separator and unescape(self.separator)
        return open_policy(spec, url=flags.pop("policy_url"), **flags)
