"""Gathering the solutions of each problem, from rows that hold several or one each."""

import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field

from misstep.core.keys import prompt_key
from misstep.core.trace import Trace, TraceId
from misstep.data.answers.correctness import same_answer
from misstep.data.records import BadRow, SourcedExample
from misstep.data.values import describe

MAX_SOLUTIONS = 10_000
_BAD_MEMBER = re.compile(r"solution \d+: ")


@dataclass(slots=True)
class Pool:
    id: TraceId
    members: list[SourcedExample] = field(default_factory=list)
    bad: list[BadRow] = field(default_factory=list)
    """Solutions that were drawn but cannot be read, such as empty ones. They count as wrong."""

    @property
    def traces(self) -> list[Trace]:
        return [member.example.trace for member in self.members]

    @property
    def references(self) -> list[str]:
        answers = (member.example.answer for member in self.members)
        return list(dict.fromkeys(answer for answer in answers if answer is not None))


def gather_pools(items: Iterable[SourcedExample | BadRow]) -> Iterator[Pool | BadRow]:
    """Pools stream. Rows with one solution each are held to the end, as any may add to a pool."""
    flat: dict[Hashable, Pool] = {}
    pool, names = None, set[str]()
    for item in items:
        row_id, name = _membership(item)
        if pool is not None and (row_id != pool.id or name in names or _strays(item, pool)):
            yield from _checked(pool)
            pool, names = None, set()
        if row_id is not None:
            pool = pool or Pool(row_id)
            names.add(name)
            if isinstance(item, BadRow):
                pool.bad.append(item)
            else:
                pool.members.append(item)
        elif isinstance(item, BadRow):
            yield item
        else:
            trace = item.example.trace
            key = prompt_key(trace), "" if trace.problem.strip() else trace.id
            flat.setdefault(key, Pool(trace.id)).members.append(item)
    for rest in ([pool] if pool else []) + list(flat.values()):
        yield from _checked(rest)


def _membership(item: SourcedExample | BadRow) -> tuple[TraceId | None, str]:
    """The id of the row and the solution's name in it, for one solution of a pool."""
    if isinstance(item, BadRow):
        member_id, is_member = item.id, bool(_BAD_MEMBER.match(item.message))
    else:
        member_id, is_member = item.example.trace.id, bool(item.source.get("pool"))
    generator = None if isinstance(item, BadRow) else item.example.fields.get("generator")
    text = str(member_id)
    # A column that is named after a model may hold a slash of its own.
    name = str(generator) if text.endswith(f"/{generator}") else text.rpartition("/")[2]
    if not is_member or name == text:
        return None, ""
    row_id = text.removesuffix(f"/{name}")
    is_number = row_id.isascii() and row_id.isdecimal() and len(row_id) < 16
    return int(row_id) if is_number and str(int(row_id)) == row_id else row_id, name


def _strays(item: SourcedExample | BadRow, pool: Pool) -> bool:
    if isinstance(item, BadRow) or not pool.members:
        return False
    return item.example.trace.problem != pool.members[0].example.trace.problem


def _checked(pool: Pool) -> Iterator[Pool | BadRow]:
    if not pool.members:
        yield from pool.bad
        return
    place, problem = pool.members[0].place, pool.members[0].example.trace.problem
    references = pool.references
    rivals = (one for one in references if not same_answer(references[0], one, problem=problem))
    if len(pool.members) > MAX_SOLUTIONS:
        cause = f"{len(pool.members):,} solutions are over the limit of {MAX_SOLUTIONS:,}"
        yield BadRow(pool.id, place, cause)
    elif rival := next(rivals, None):
        cause = (
            f"this problem has two reference answers, {describe(references[0])} and "
            f"{describe(rival)}; if those are the solutions' own, name another --answer-column"
        )
        yield BadRow(pool.id, place, cause)
    else:
        yield pool
