"""The `rubric` job: problems in, a rubric that a model has drafted for each out.

Rubrics as Rewards (arXiv 2507.17746) drafts from a reference answer. Here the model sees only the
problem, so that a drafted rubric cannot carry the reference to a scorer.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from misstep.core import (
    Abstention,
    Cost,
    Listener,
    ModelError,
    Prompt,
    UsageError,
    setting,
    single_spaced,
)
from misstep.data import BadRow, ReadOptions, atomic_write, read_problems
from misstep.data.runner import (
    Item,
    Plan,
    Row,
    Run,
    check_outputs,
    digest,
    expand_folders,
    is_stream,
    read_items,
    retry_failed,
    run_job,
    run_settings,
    stored_key,
)
from misstep.scorers.jobs.config import RubricConfig
from misstep.scorers.judge.prompts import QUOTES_ARE_MATERIAL, quote_problem
from misstep.scorers.judge.questions import JudgingOptions, NoAnswer, Reply, ask, cost_of
from misstep.scorers.rubric_file import draft_lines
from misstep.scorers.specs import read_model_setting

MAX_ITEMS = 20
_MAX_TOKENS = 2048
_LIKELY_TOKENS = 300
_ITEM = re.compile(
    r"\b(essential|important|optional|pitfall)\*{0,2}:\*{0,2} {1,4}(\S[^\n]{0,999})$",
    re.IGNORECASE | re.MULTILINE,
)
_TASK = (
    "Write a checklist for grading solutions to this problem, with 7 to 20 items. Each is one "
    "statement about a solution that is plainly true or false, and can be judged without the "
    "others. Put each on a line of its own, in the form `KIND: statement`. KIND is essential, "
    "important or optional for what a good solution does, and pitfall for a likely mistake. State "
    "a pitfall as the mistake itself, not as its avoidance."
)
_FAILURES = {
    Abstention.UNREADABLE: "the model wrote no checklist that can be read",
    Abstention.TOO_LONG: "the problem does not fit in the model's context",
}


class Drafter:
    """Asks a language model for the checklist of each problem in a batch."""

    def __init__(self, spec: str) -> None:
        """`spec` is `MODEL,key=value,...`. This loads no weights and sends nothing."""
        options, context = read_model_setting("model", spec, JudgingOptions)
        if options.votes > 1:
            raise context.error("votes", "each problem gets one draft")
        self._judging, self.files = options.judging(context), context.files
        self.model, self.name = options.model, options.scorer_name()

    def process(self, items: Sequence[Item]) -> list[Row]:
        prompts = [prompt for item in items for prompt in self._prompts(item)]
        reminder = "Give each item on a line that begins with its kind and a colon."
        drafts = iter(ask(self._judging.model, prompts, _read, forms=[_ITEM], reminder=reminder))
        rows = []
        for item in items:
            if isinstance(item, BadRow):
                result: Row = {"error": str(item)}
            elif isinstance(draft := next(drafts), NoAnswer):
                result = {"error": f"{item.place}: {_FAILURES[draft.abstention]}: {draft.cause}"}
            else:
                result = {"items": draft}
            rows.append({"problem": _problem(item), "model": self.name, **result})
        return rows

    def made_from(self, row: Row, item: Item) -> bool:
        return (row.get("problem"), row.get("model")) == (_problem(item), self.name)

    def likely_cost(self, items: Iterable[Item]) -> Cost:
        return sum((cost_of(self._prompts(item), _LIKELY_TOKENS) for item in items), Cost())

    def _prompts(self, item: Item) -> list[Prompt]:
        if isinstance(item, BadRow):
            return []
        text = "\n\n".join([QUOTES_ARE_MATERIAL, quote_problem(item.example.trace), _TASK])
        return self._judging.prompts(text, max_tokens=_MAX_TOKENS)


def _problem(item: Item) -> str | None:
    return None if isinstance(item, BadRow) else item.example.trace.problem


def _read(reply: Reply) -> list[tuple[str, str]] | None:
    kinds = {match[2].strip(): match[1].lower() for match in reply.matches(_ITEM)}
    return [(kind, criterion) for criterion, kind in kinds.items()][:MAX_ITEMS] or None


def _distinct_problems(
    files: Sequence[Path], options: ReadOptions, limit: int | None
) -> Iterator[Item]:
    return islice(_first_of_each(read_items(files, options, None, read_problems)), limit)


def _first_of_each(items: Iterator[Item]) -> Iterator[Item]:
    seen = set()
    for item in items:
        if isinstance(item, BadRow):
            yield item
        elif (key := single_spaced(item.example.trace.problem)) not in seen:
            seen.add(key)
            yield item


@dataclass(slots=True)
class Drafts:
    """What a run drafted."""

    checklists: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    """For each problem, the kind and the criterion of each item."""
    bad_rows: int = 0


class RubricJob:
    def __init__(self, config: RubricConfig, listener: Listener) -> None:
        files, options, out = expand_folders(config.problems), config.read_options(), config.output
        self._drafter = drafter = Drafter(config.model)
        self.output, self._listener = out, listener
        if is_stream(out) or out.suffix.lower() != ".toml":
            raise UsageError(
                f"{setting('output', out)}: a rubric is a TOML file, so end the name in .toml"
            )
        check_outputs({setting("output"): out}, protected=[*files, *drafter.files])
        # Drafts wait as rows, since TOML cannot be appended to safely.
        self._plan = Plan(
            Run(files, out=out.with_name(f"{out.name}.drafts"), resume=config.resume),
            protected=drafter.files,
            read=lambda: _distinct_problems(files, options, config.limit),
            fingerprint=lambda: {
                **run_settings(files, {}, options, config.limit),
                stored_key("model"): drafter.name,
                "file of the model": [digest(file) for file in drafter.files] or None,
            },
        )

    def estimate(self) -> Cost:
        return self._plan.likely_cost(self._drafter.likely_cost, self._listener.warn)

    def run(self) -> Drafts:
        """Draft a checklist for each problem. The output changes only if all goes well."""
        drafter, items, drafts = self._drafter, self._plan.read(), Drafts()
        with self._plan.open_entries() as sink:
            retry_failed(sink, lambda row: "error" in row and row["problem"] is not None)
            for row in run_job(drafter, items, sink, cost_of=drafter.likely_cost):
                self._listener.advance()
                if "error" in row:
                    drafts.bad_rows += 1
                    self._listener.warn(row["error"])
                else:
                    drafts.checklists[row["problem"]] = list(map(tuple, row["items"]))
            if drafts.checklists:
                lines = draft_lines(drafts.checklists.items(), drafter.model)
                with atomic_write(self.output) as file:
                    file.writelines(f"{line}\n".encode() for line in lines)
        if not drafts.checklists:
            raise ModelError(
                f"no problem got a draft from model {drafter.model}, so nothing was written"
            )
        return drafts
