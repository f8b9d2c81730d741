"""Adding advantages to the rows of a scored file, one problem at a time."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, islice
from pathlib import Path
from typing import TYPE_CHECKING

from misstep.core.budget import Cost, current_meter, metering
from misstep.core.errors import InputError, UsageError
from misstep.core.failures import StoredStep
from misstep.core.scored import ScoredTrace
from misstep.core.version import __version__
from misstep.credit import Credit, Method, Rollout
from misstep.credit.group import cell
from misstep.credit.parts import READ_OUTCOMES, TELL_TOKENS_APART, VERDICT_REWARDS
from misstep.credit.policy_rewards import with_tokens
from misstep.credit.roles import count_grams
from misstep.credit.traits import Number
from misstep.data.runner.groups import Groups, group_by, group_key, in_order
from misstep.data.runner.sinks import Row
from misstep.data.stored.scored import blank_row, to_scored_trace
from misstep.models.token_model import TokenModel
from misstep.scorers.config import read_toml
from misstep.scorers.loaded import FORMAT_VERSION, MAX_BYTES

if TYPE_CHECKING:
    from misstep.models.live.loader import NamedPolicy

MAX_GROUP = 10_000
_KEYS = ("rewards", "gates", "advantage")
_BY_TOKEN = ("token_ids", "token_advantages")
_CUT_OFF = {"finish_reason": "length", "stop_reason": "max_tokens", "cut_off": "true"}


def recipe_of(method: str | None) -> Path | None:
    return Path(method).expanduser() if method and method.lower().endswith(".toml") else None


def load_method(
    method: str | None, rewards: Sequence[str] = (), gates: Sequence[str] = ()
) -> Method:
    """A name, a recipe, or None for the default. Any `rewards` and `gates` replace its own."""
    if (path := recipe_of(method)) is None:
        return Method(method, rewards=rewards or None, gates=gates)
    table = read_toml(path, "recipe", version=FORMAT_VERSION, max_bytes=MAX_BYTES).get("credit")
    if not isinstance(table, dict):
        raise UsageError(f"{path}: credit: missing; add a [credit] table")
    if stray := table.keys() - set(_KEYS):
        keys = ", ".join(_KEYS)
        raise UsageError(f"{path}: credit.{min(stray)}: unknown key; the keys here are {keys}")
    try:
        own = Method(**table).table
    except UsageError as error:
        raise UsageError(f"{path}: credit: {error}") from None
    advantage = own["advantage"] if "advantage" in table or not rewards else None
    return Method(advantage, rewards=rewards or own["rewards"], gates=gates or own["gates"])


@dataclass(slots=True)
class CreditCounts:
    traces: int = 0
    groups: int = 0
    alone: int = 0
    """Groups of one."""
    flat: int = 0
    """Groups in which every advantage is 0."""
    raised: int = 0
    lowered: int = 0
    steps: int = 0
    rewarded: int = 0
    """Traces that got any reward, be it 0."""
    no_outcome: int = 0
    undecided: int = 0
    cut_off: int = 0
    bad_rows: int = 0
    unfocused: int = 0
    """Refuted steps whose penalty would fall on the refuted value, if the tokens were known."""
    dropped: Counter[str] = field(default_factory=Counter)
    grams: Counter[int] = field(default_factory=Counter)
    """Under HICRA, how often each planning gram is used."""


class CreditJob:
    def __init__(
        self,
        method: Method,
        *,
        update: int = 0,
        outcome_column: str | None = None,
        policy: "NamedPolicy | None" = None,
        written: Callable[[Row], str | None] = lambda row: None,
    ) -> None:
        """`written` gives a row's text with its own spacing, which is what the policy reads."""
        if update < 0:
            raise UsageError(f"--update counts from 0, so it cannot be {update}")
        self._method, self._update, self._outcome_column = method, update, outcome_column
        self._policy, self._written = policy, written
        self._rehearsal: TokenModel | None = None if policy is None else policy.rehearsal
        self._by_token = policy is not None and _tells_tokens_apart(method)
        self.counts = CreditCounts()
        self.credited_by = {
            **method.table,
            "update": update,
            **({} if outcome_column is None else {"outcome_column": outcome_column}),
            **({} if policy is None else {"policy": policy.settings}),
            "misstep": __version__,
        }

    def run(
        self,
        rows: Iterable[Row],
        on_bad_row: Callable[[Row], None],
        on_group: Callable[[int, int], object] = lambda done, total: None,
    ) -> Iterator[Row]:
        """The rows in their order. None comes before all have credit, so a failure writes nothing.

        Any row may add to any group, so they wait on disk, and memory holds one group at a time.
        """
        with group_by(self._counted(rows, on_bad_row), _key) as groups:
            total, policy = _count_checked(groups), self._rehearsal
            if self._policy is not None and self._method.needs_policy and total:
                # A missing column or a trace that is too long is found before any weights load.
                self._rehearse(groups)
                policy = self._policy.load()

            def credited() -> Iterator[tuple[int, Row]]:
                done = count()
                for group in groups:
                    if group.key is None:
                        yield from group.members
                        continue
                    on_group(next(done), total)
                    positions, own = zip(*group.members, strict=True)
                    yield from zip(positions, self._credited(own, policy), strict=True)
                self._check_rewarded()

            yield from in_order(credited())

    def likely_cost(self, rows: Iterable[Row], on_bad_row: Callable[[Row], None]) -> Cost:
        with group_by(self._counted(rows, on_bad_row), _key) as groups:
            _count_checked(groups)
            return self._rehearse(groups)

    def _counted(self, rows: Iterable[Row], on_bad_row: Callable[[Row], None]) -> Iterator[Row]:
        for row in rows:
            if "error" in row:
                self.counts.bad_rows += 1
                on_bad_row(row)
            else:
                name = row["scored_by"].get("scorer", "")
                current_meter().verdicts.add(name, map(StoredStep.of, row["steps"]))
            yield row

    def _rehearse(self, groups: Groups) -> Cost:
        counts, self.counts = self.counts, CreditCounts()
        with metering() as meter:
            for group in groups:
                if group.key is not None:
                    self._credited([row for _, row in group.members], self._rehearsal)
        self.counts = counts
        return meter.spent

    def _credited(self, given: Sequence[Row], policy: TokenModel | None) -> list[Row]:
        rows = list(filter(None, map(_as_member, given)))
        meanings = {str(row["scored_by"].get("meaning")) for row in rows} - {"None"}
        if len(meanings) > 1:
            raise InputError(
                f"trace {rows[0]['id']}: its problem's scores mix the meanings "
                f"{' and '.join(sorted(meanings))}; score all its traces with one scorer"
            )
        rollouts = [self._rollout(row, policy) for row in rows]
        try:
            credits = self._method.assign(rollouts, update=self._update, policy=policy)
        except InputError as error:
            if not str(error).startswith("policy "):  # which knows tokens, and no traces
                raise
            raise InputError(f"trace {rows[0]['id']} or a rival of it: {error}") from None
        self._count(rows, credits)
        return list(map(self._row, given, rollouts, credits))

    def _rollout(self, row: Row, policy: TokenModel | None) -> Rollout:
        scored, fields = to_scored_trace(row), row["input"]
        outcome = self._outcome(row, scored)
        cut_off = any(str(fields.get(key)).lower() == word for key, word in _CUT_OFF.items())
        self.counts.no_outcome += outcome is None
        self.counts.cut_off += cut_off
        reference = (row.get("source") or {}).get("answer")
        rollout = Rollout(scored, outcome, cut_off=cut_off, reference=reference, fields=fields)
        return (
            rollout
            if policy is None
            else with_tokens(rollout, policy, self._written(row) if row["steps"] else "")
        )

    def _outcome(self, row: Row, scored: ScoredTrace) -> float | None:
        """An undecided answer is not a right one, or writing one that cannot be read would pay."""
        if (column := self._outcome_column) is not None:
            stated = cell(Rollout(scored, fields=row["input"]), column, Number | bool | None)
            return None if stated is None else float(stated)
        if "correct" not in row:
            return None
        self.counts.undecided += row["correct"] is None
        return float(row["correct"] is True)

    def _row(self, row: Row, rollout: Rollout, credit: Credit) -> Row:
        # A blank has one advantage, for the token that ends it.
        steps, by_token = (1 if "error" in row else len(row["steps"])), {}
        if self._by_token and rollout.tokens and credit.token_advantages is not None:
            # Through their shortest spellings, or each 32-bit number would take 17 digits.
            advantages = list(map(float, map(str, credit.token_advantages)))
            by_token = dict(zip(_BY_TOKEN, (list(rollout.tokens.ids), advantages), strict=True))
        return {key: value for key, value in row.items() if key not in _BY_TOKEN} | {
            "advantages": credit.advantages[:steps].tolist(),
            "trace_reward": credit.trace_reward,
            "step_rewards": list(credit.step_rewards[:steps]),
            "dropped_by": credit.dropped_by,
            "credited_by": self.credited_by,
            **by_token,
        }

    def _count(self, rows: list[Row], credits: list[Credit]) -> None:
        counts = self.counts
        if grams := self._method.table["advantage"].get("grams"):
            counts.grams += count_grams((s["text"] for row in rows for s in row["steps"]), grams)
        if self._policy is None and _focuses(self._method):
            plain = (row for row in rows if not row.get("is_agent_run"))
            counts.unfocused += sum(bool(s["evidence"]) for row in plain for s in row["steps"])
        counts.groups += 1
        counts.traces += len(rows)
        counts.alone += len(rows) == 1
        counts.flat += not any(credit.advantages.any() for credit in credits)
        for row, credit in zip(rows, credits, strict=True):
            advantages = credit.advantages[: len(row["steps"])]
            counts.steps += advantages.size
            counts.raised += int((advantages > 0).sum())
            counts.lowered += int((advantages < 0).sum())
            rewards = (credit.trace_reward, *credit.step_rewards)
            counts.rewarded += any(reward is not None for reward in rewards)
            if credit.dropped_by is not None:
                counts.dropped[credit.dropped_by] += 1

    @property
    def reads_outcomes(self) -> bool:
        return any(part["kind"] in READ_OUTCOMES for part in self._method.table["rewards"])

    def _check_rewarded(self) -> None:
        counts = self.counts
        if self.reads_outcomes and counts.no_outcome == counts.traces > counts.rewarded == 0:
            raise UsageError(
                "this method needs outcomes, but no row has one; score again with "
                "--answer-column, or name a column with --outcome-column"
            )


def _as_member(row: Row) -> Row | None:
    return blank_row(row) if "error" in row else row


def _key(row: Row, position: int) -> str | None:
    """Left out of its group, a blank would do better than a wrong attempt."""
    member = _as_member(row)
    return None if member is None else group_key(member, position)


def _count_checked(groups: Groups) -> int:
    """The number of groups that get credit, of which none may be over the limit."""
    total = 0
    for group in groups:
        total += group.key is not None
        if group.size > MAX_GROUP:
            _, row = next(islice(group.members, MAX_GROUP, None))
            raise InputError(
                f"trace {row['id']}: its problem has over {MAX_GROUP:,} traces, the limit"
            )
    return total


def check_policy(method: Method, policy: str | None, system: str | None) -> None:
    """Before the model is looked for."""
    if policy is None and (method.needs_policy or system is not None):
        what = "this method asks the policy" if method.needs_policy else "--system is the policy's"
        raise UsageError(f"{what}; name its folder or hub id with --policy")
    if policy is not None and not (method.needs_policy or _tells_tokens_apart(method)):
        raise UsageError("this method asks no policy; leave out --policy")


def _tells_tokens_apart(method: Method) -> bool:
    parts = (*method.table["rewards"], method.table["advantage"])
    return _focuses(method) or any(part["kind"] in TELL_TOKENS_APART for part in parts)


def _focuses(method: Method) -> bool:
    table = method.table
    judges = any(part["kind"] in VERDICT_REWARDS for part in table["rewards"])
    return judges and bool(table["advantage"].get("focus"))
