"""The `credit` job: advantages for the rows of a scored file, one problem at a time.

Any row may belong to any problem, so the rows are grouped on disk first. The runner then makes one
entry for each problem, which holds its rows' credit. At the end the entries are joined to the rows,
in the input's order. Entries that took a policy to make are journaled, so that a broken run can go
on from them. The others are made again faster than they could be kept.
"""

import hashlib
import json
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice, tee
from pathlib import Path
from typing import TYPE_CHECKING, Any

from misstep.core import (
    Cost,
    InputError,
    Listener,
    OutputError,
    ScoredTrace,
    StoredStep,
    UsageError,
    __version__,
    counted,
    current_meter,
    metering,
    setting,
)
from misstep.credit.config import CreditConfig, recipe_path
from misstep.credit.group import Rollout, cell
from misstep.credit.method import Credit, Method
from misstep.credit.policy_rewards import with_tokens
from misstep.credit.roles import count_grams
from misstep.credit.traits import Number
from misstep.data import ReadOptions, atomic_write
from misstep.data.containers import write_stored
from misstep.data.runner import (
    LEARNED,
    STANDARD_STREAM,
    Groups,
    Plan,
    Row,
    RowGroup,
    Run,
    Sink,
    destination,
    group_by,
    group_key,
    journaled,
    policy_weights,
    run_job,
    run_settings,
    stored_key,
    stream_sink,
    ungrouped,
    writing,
)
from misstep.data.stored import Written, blank_row, read_scored, to_scored_trace
from misstep.models import TokenModel

if TYPE_CHECKING:
    from misstep.models.live import PolicySource

MAX_GROUP = 10_000
_BY_TOKEN = ("token_ids", "token_advantages")
_CUT_OFF = {"finish_reason": "length", "stop_reason": "max_tokens", "cut_off": "true"}
_WORK_PER_CHECKPOINT = 10
"""Between two checkpoints, a run works this many times as long as the last one took to write."""


@dataclass(slots=True)
class CreditCounts:
    """What a run's summary tells. It is the same whether or not the run was ever broken."""

    totals: Counter[str] = field(default_factory=Counter)
    dropped: Counter[str] = field(default_factory=Counter)
    """Traces, by the gate that dropped them."""
    grams: Counter[int] = field(default_factory=Counter)
    """Under HICRA, how often each planning gram is used."""


class _Problem:
    """One group's rows. They are read when first asked for, since the runner looks ahead."""

    def __init__(self, group: RowGroup) -> None:
        self.gets_credit, self._unread = group.key is not None, group.members

    @cached_property
    def members(self) -> list[tuple[int, Row]]:
        return list(self._unread)

    @property
    def rows(self) -> list[Row]:
        return [row for _, row in self.members]


class _Assigner:
    """The runner's job: an entry for each problem, and from the entries the output's rows."""

    def __init__(
        self,
        method: Method,
        update: int,
        outcome_column: str | None,
        policy: "PolicySource | None" = None,
    ) -> None:
        self._method, self._update, self._outcome_column = method, update, outcome_column
        self._policy, self.counts = policy, CreditCounts()
        self._rehearsal: TokenModel | None = None if policy is None else policy.rehearsal
        self._by_token = policy is not None and method.varies_within_steps
        self._counts_unfocused = policy is None and method.focuses
        self.credited_by = {
            **method.table,
            "update": update,
            **({} if outcome_column is None else {"outcome_column": outcome_column}),
            **({} if policy is None else {"policy": policy.settings}),
            "misstep": __version__,
        }

    def process(self, items: Sequence[_Problem]) -> list[Row]:
        return [self._entry(problem) for problem in items]

    def made_from(self, row: Row, item: _Problem) -> bool:
        return row.get("fingerprint") == self._fingerprint(item)

    def likely_cost(self, groups: Iterable[RowGroup]) -> Cost:
        """By a rehearsal without weights, which also finds a missing column or too long a trace."""
        with metering() as meter:
            for problem in map(_Problem, groups):
                if problem.gets_credit:
                    self._credit(problem.rows, self._rehearsal)
        return meter.spent

    def rows(
        self, groups: Groups, sink: Sink, on_entry: Callable[[Row], None] = lambda entry: None
    ) -> Iterator[Row]:
        """The output's rows. None comes before all have credit, so a failure writes nothing."""

        def numbered() -> Iterator[tuple[int, Row]]:
            problems, items = tee(map(_Problem, groups))
            with closing(run_job(self, items, sink, batch_rows=1)) as entries:
                for entry, problem in zip(entries, problems, strict=True):
                    on_entry(entry)
                    yield from self._joined(problem, entry) if entry["credits"] else problem.members
                    problem.members.clear()  # both `tee` and the runner hold on to some problems
            self._require_rewards(sink)

        return ungrouped(numbered())

    def _entry(self, problem: _Problem) -> Row:
        entry: Row = {"credits": [], "counts": {}}
        if problem.gets_credit:
            source = self._policy if self._method.needs_policy else None
            entry = self._credit(problem.rows, self._rehearsal if source is None else source.model)
        return entry | {"fingerprint": self._policy and self._fingerprint(problem)}

    def _fingerprint(self, problem: _Problem) -> str:
        return _sha256([self.credited_by, problem.rows])

    def _credit(self, given: Sequence[Row], policy: TokenModel | None) -> Row:
        rows, counts = list(filter(None, map(_as_member, given))), Counter[str]()
        meanings = {str(row["scored_by"].get("meaning")) for row in rows} - {"None"}
        if len(meanings) > 1:
            raise InputError(
                f"trace {rows[0]['id']}: its problem's scores mix the meanings "
                f"{' and '.join(sorted(meanings))}; score all its traces with one scorer"
            )
        rollouts = [self._rollout(row, policy, counts) for row in rows]
        try:
            credits = self._method.assign(rollouts, update=self._update, policy=policy)
        except InputError as error:
            if not str(error).startswith("policy "):  # which knows tokens, and no traces
                raise
            raise InputError(f"trace {rows[0]['id']} or a rival of it: {error}") from None
        self._count(rows, credits, counts)
        return {"credits": list(map(self._fields, given, rollouts, credits)), "counts": counts}

    def _rollout(self, row: Row, policy: TokenModel | None, counts: Counter[str]) -> Rollout:
        scored, fields, source = to_scored_trace(row), row["input"], row.get("source") or {}
        outcome = self._outcome(row, scored)
        cut_off = any(str(fields.get(key)).lower() == word for key, word in _CUT_OFF.items())
        counts["no_outcome"] += outcome is None
        counts["undecided"] += self._outcome_column is None and row.get("correct", False) is None
        counts["cut_off"] += cut_off
        reference = source.get("answer")
        rollout = Rollout(scored, outcome, cut_off=cut_off, reference=reference, fields=fields)
        if policy is None:
            return rollout
        # The policy reads the text with its own spacing.
        written = Written.found_in(source.get("kept"), scored.trace.steps)
        return with_tokens(rollout, policy, written.text)

    def _outcome(self, row: Row, scored: ScoredTrace) -> float | None:
        """An undecided answer is not a right one, or writing one that cannot be read would pay."""
        if (column := self._outcome_column) is not None:
            stated = cell(Rollout(scored, fields=row["input"]), column, Number | bool | None)
            return None if stated is None else float(stated)
        return float(row["correct"] is True) if "correct" in row else None

    def _fields(self, row: Row, rollout: Rollout, credit: Credit) -> Row:
        # A blank has one advantage, for the token that ends it.
        steps = 1 if "error" in row else len(row["steps"])
        fields = {
            "advantages": credit.advantages[:steps].tolist(),
            "trace_reward": credit.trace_reward,
            "step_rewards": list(credit.step_rewards[:steps]),
            "dropped_by": credit.dropped_by,
            "credited_by": None,  # it keeps its place among the keys, and is filled in at the end
        }
        if self._by_token and rollout.tokens and credit.token_advantages is not None:
            # Through their shortest spellings, or each 32-bit number would take 17 digits.
            advantages = list(map(float, map(str, credit.token_advantages)))
            fields |= zip(_BY_TOKEN, (list(rollout.tokens.ids), advantages), strict=True)
        return fields

    def _count(self, rows: list[Row], credits: list[Credit], counts: Counter[str]) -> None:
        if self._counts_unfocused:
            plain = (row for row in rows if not row.get("is_agent_run"))
            counts["unfocused"] = sum(bool(s["evidence"]) for row in plain for s in row["steps"])
        counts["problems"], counts["traces"], counts["alone"] = 1, len(rows), len(rows) == 1
        counts["flat"] = not any(credit.advantages.any() for credit in credits)
        for row, credit in zip(rows, credits, strict=True):
            advantages = credit.advantages[: len(row["steps"])].tolist()
            counts["steps"] += len(advantages)
            counts["raised"] += sum(advantage > 0 for advantage in advantages)
            counts["lowered"] += sum(advantage < 0 for advantage in advantages)
            rewards = (credit.trace_reward, *credit.step_rewards)
            counts["rewarded"] += any(reward is not None for reward in rewards)

    def _joined(self, problem: _Problem, entry: Row) -> Iterator[tuple[int, Row]]:
        counts, grams = self.counts, self._method.advantage.table.get("grams")
        counts.totals.update(entry["counts"])
        for (position, row), fields in zip(problem.members, entry["credits"], strict=True):
            if grams:
                counts.grams += count_grams((step["text"] for step in row.get("steps", ())), grams)
            if fields["dropped_by"] is not None:
                counts.dropped[fields["dropped_by"]] += 1
            kept = {key: value for key, value in row.items() if key not in _BY_TOKEN}
            yield position, kept | fields | {"credited_by": self.credited_by}

    def _require_rewards(self, sink: Sink) -> None:
        totals = self.counts.totals
        has_none = totals["no_outcome"] == totals["traces"] > totals["rewarded"] == 0
        if self._method.reads_outcomes and has_none:
            sink.keep_only(0)
            raise UsageError(
                "this method needs outcomes, but no row has one; score again with "
                f"{setting('answer_column')}, or name a column with {setting('outcome_column')}"
            )


def credit_rows(
    rows: Iterable[Row], method: Method, *, update: int = 0, outcome_column: str | None = None
) -> list[Row]:
    """The scored rows with their credit, by a method that asks no policy."""
    with group_by(rows, _key) as groups, stream_sink(None, keep=False) as sink:
        _count_problems(groups)
        return list(_Assigner(method, update, outcome_column).rows(groups, sink))


class CreditJob:
    """`misstep credit`, with its settings checked. The policy's weights load at its first use."""

    def __init__(self, config: CreditConfig, listener: Listener) -> None:
        self.method = method = config.load_method()
        _check_policy(method, config)
        out = destination(config.output)
        run = Run([config.scored], out=out, resume=config.resume, listener=listener)
        self._config, self._listener, self.output = config, listener, out
        self._groups: Iterable[RowGroup] = ()
        self._learns = any(part.traits.learns for part in method.rewards)
        self._plan = Plan(
            run,
            protected=list(filter(None, [recipe_path(config.method)])),
            read=lambda: iter(self._groups),
            fingerprint=self._settings,
            # A learner's entry depends on all the earlier problems too.
            checks_whole_items=not self._learns,
        )
        self._is_journaled = journaled(out, resume=config.resume) is not None
        self._policy: PolicySource | None = None
        if config.policy is not None:
            from misstep.models.live import policy_source

            self._policy = policy_source(config.policy, config.system, weights=method.needs_policy)
        self._is_journaled &= self._policy is not None and self._policy.is_named
        if config.resume and self._policy is not None and not self._is_journaled:
            raise UsageError(
                f"{setting('resume', True)} needs a {setting('policy')} that is a folder or a hub "
                "id, since a model in memory may have changed"
            )
        self._assigner = _Assigner(method, config.update, config.outcome_column, self._policy)

    def estimate(self) -> Cost:
        with self._grouped():
            return self._rehearse()

    def run(self) -> CreditCounts:
        with self._grouped() as (groups, total), ExitStack() as stack:
            asks = self.method.needs_policy
            if asks:
                self._rehearse()
            sink, checkpoints, done = stack.enter_context(self._open_sink()), None, 0
            if self._learns and self._policy is not None and sink.working is not None:
                folder = sink.working.beside(LEARNED)
                checkpoints = _Checkpoints(self._policy, folder, self._listener)
                stack.enter_context(checkpoints.kept(sink))

            def on_entry(entry: Row) -> None:
                nonlocal done
                done += bool(entry["credits"])
                if checkpoints is not None:
                    checkpoints.passed(entry)
                if asks:
                    self._listener.status(f"{done:,} of {counted(total, 'problem')}")

            rows = self._assigner.rows(groups, sink, on_entry)
            if self.output is None:
                self._listener.keep(rows)
            else:
                write_stored(rows, None if self.output == STANDARD_STREAM else self.output)
        return self._assigner.counts

    @contextmanager
    def _grouped(self) -> Iterator[tuple[Groups, int]]:
        """The input in groups, and the number of problems among them."""
        rows = islice(read_scored(*self._plan.run.files), self._config.limit)
        with group_by(map(self._noted, self._listener.tracking(rows)), _key) as groups:
            self._groups = groups
            yield groups, _count_problems(groups)

    def _noted(self, row: Row) -> Row:
        if "error" in row:
            self._assigner.counts.totals["bad_rows"] += 1
            self._listener.warn(row["error"])
        else:
            name = row["scored_by"].get("scorer", "")
            current_meter().verdicts.add(name, map(StoredStep.of, row["steps"]))
        return row

    def _rehearse(self) -> Cost:
        """The cost of the problems that no broken run has finished."""
        if self._is_journaled:
            return self._plan.likely_cost(self._assigner.likely_cost, self._listener.warn)
        return self._assigner.likely_cost(self._groups)

    def _open_sink(self) -> AbstractContextManager[Sink]:
        return self._plan.open_entries() if self._is_journaled else stream_sink(None, keep=False)

    def _settings(self) -> dict[str, object]:
        config, policy = self._config, self._policy
        folders = policy.folders if policy is not None and self.method.needs_policy else ()
        settings = {
            "method": self.method.table,
            stored_key("update"): config.update,
            stored_key("outcome_column"): config.outcome_column,
            "policy": policy and policy.settings,
            "state of the policy's weights": [policy_weights({"policy": one}) for one in folders],
        }
        return run_settings(self._plan.run.files, settings, ReadOptions(), config.limit)


class _Checkpoints:
    """What a reward model has learned from the problems so far, kept beside the journal.

    A checkpoint is three times the size of the model, so one is written only now and then, and
    when the run fails. It is named after the last entry that it has learned from.
    """

    def __init__(self, policy: "PolicySource", folder: Path, listener: Listener) -> None:
        self._policy, self._folder, self._listener = policy, folder, listener
        self._entries = self._restored = 0
        self._due = 0.0
        self._unsaved: tuple[Path, int] | None = None
        """The next checkpoint's file, and the number of learning steps that it stands for."""

    @contextmanager
    def kept(self, sink: Sink) -> Iterator[None]:
        """Go back to the last checkpoint, since later entries cannot be followed without theirs."""
        for count, entry in enumerate(sink.rows(), 1):
            if (file := self._file(count, entry)).is_file():
                self._restored, self._policy.learned = count, file
        sink.keep_only(self._restored)
        try:
            yield
        except BaseException:
            if any(True for _ in sink.rows()):
                self._save()
            else:
                shutil.rmtree(self._folder, ignore_errors=True)
            raise
        shutil.rmtree(self._folder, ignore_errors=True)

    def passed(self, entry: Row) -> None:
        """Note an entry that is in the journal, before the next problem is begun."""
        self._entries += 1
        if self._entries > self._restored and entry["credits"]:
            self._unsaved = self._file(self._entries, entry), self._policy.model.learning_steps
            if time.monotonic() >= self._due:
                self._save()

    def _save(self) -> None:
        if self._unsaved is None or self._unsaved[1] != self._policy.model.learning_steps:
            return  # there is nothing new, or it has learned from an unfinished problem
        file, started = self._unsaved[0], time.monotonic()
        try:
            with writing(self._folder):
                self._folder.mkdir(exist_ok=True)
                with atomic_write(file) as stream:
                    self._policy.model.save_learned(stream)
                for other in set(self._folder.iterdir()) - {file}:
                    other.unlink()
        except OutputError as error:
            self._listener.warn(f"{error}; if this run stops, it loses what it learns from here on")
            self._unsaved, self._due = None, float("inf")
            return
        now = time.monotonic()
        self._unsaved, self._due = None, now + _WORK_PER_CHECKPOINT * (now - started)

    def _file(self, count: int, entry: Row) -> Path:
        return self._folder / f"{count}-{_sha256(entry)[:16]}.pt"


def _sha256(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _as_member(row: Row) -> Row | None:
    return blank_row(row) if "error" in row else row


def _key(row: Row, position: int) -> str | None:
    """A row's group. A blank has one too, or it would do better than a wrong attempt."""
    member = _as_member(row)
    return None if member is None else group_key(member, position)


def _count_problems(groups: Groups) -> int:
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


def _check_policy(method: Method, config: CreditConfig) -> None:
    """Refuse a policy that is missing or of no use, before any model is looked for."""
    if config.policy is None and (method.needs_policy or config.system is not None):
        asks = method.needs_policy
        what = "this method asks the policy" if asks else f"{setting('system')} is the policy's"
        raise UsageError(f"{what}; name its folder or hub id with {setting('policy')}")
    if config.policy is not None and not (method.needs_policy or method.varies_within_steps):
        raise UsageError(f"this method asks no policy; leave out {setting('policy')}")
