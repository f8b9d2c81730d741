"""The `rubric` job: problems in, a rubric that a model has drafted for each out.

Rubrics as Rewards (arXiv 2507.17746) drafts from a reference answer. Here the model sees only the
problem, so that a drafted rubric cannot carry the reference to a scorer.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path

from misstep.core.budget import Cost
from misstep.core.errors import ModelError, UsageError
from misstep.core.keys import single_spaced
from misstep.core.language import Prompt
from misstep.core.verdict import Abstention
from misstep.data.outputs import atomic_write
from misstep.data.reader import read_problems
from misstep.data.records import BadRow, ReadOptions
from misstep.data.runner.inputs import Item, read_items, run_settings
from misstep.data.runner.job import retry_failed, run_job
from misstep.data.runner.paths import check_outputs, digest, is_stream
from misstep.data.runner.run import Plan, Run
from misstep.data.runner.sinks import Row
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


class DraftingJob:
    def __init__(self, spec: str) -> None:
        """From `MODEL,key=value,...`. Loads no weights and sends nothing."""
        part, site = read_model_setting("model", spec, JudgingOptions)
        if part.votes > 1:
            raise site.error("votes", "each problem gets one draft")
        self._judging, self.files = part.judging(site), site.files
        self.model, self.name = part.model, part.scorer_name()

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


def plan_drafts(
    files: Sequence[Path],
    job: DraftingJob,
    out: Path,
    *,
    options: ReadOptions,
    limit: int | None = None,
    resume: bool = False,
) -> Plan[Item]:
    if is_stream(out) or out.suffix.lower() != ".toml":
        raise UsageError(f"-o {out}: a rubric is a TOML file, so end the name in .toml")
    check_outputs({"-o": out}, protected=[*files, *job.files])
    return Plan(
        Run(files, out=_drafts_of(out), resume=resume),
        protected=job.files,
        read=lambda: _distinct_problems(files, options, limit),
        deciding=lambda: {
            **run_settings(files, {}, options, limit),
            "--model": job.name,
            "file of the model": [digest(file) for file in job.files] or None,
        },
    )


def _drafts_of(out: Path) -> Path:
    """Drafts wait as rows, since TOML cannot be appended to safely."""
    return out.with_name(f"{out.name}.drafts")


def draft_rubric(
    plan: Plan[Item],
    job: DraftingJob,
    out: Path,
    on_row: Callable[[Row], None] = lambda row: None,
) -> Counter[str]:
    """Counts of `problems`, `items` and `bad_rows`. `out` changes only if all goes well."""
    items, counts = plan.read(), Counter[str]()
    with plan.open_entries() as sink:
        retry_failed(sink, lambda row: "error" in row and row["problem"] is not None)
        for row in run_job(job, items, sink, cost_of=job.likely_cost):
            counts.update({"bad_rows": 1} if "error" in row else {"problems": 1})
            counts["items"] += len(row.get("items", ()))
            on_row(row)
        if counts["problems"]:
            written = ((row["problem"], row["items"]) for row in sink.rows() if "items" in row)
            with atomic_write(out) as file:
                file.writelines(f"{line}\n".encode() for line in draft_lines(written, job.model))
    if not counts["problems"]:
        raise ModelError(f"no problem got a draft from model {job.model}, so nothing was written")
    return counts
