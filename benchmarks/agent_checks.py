"""False alarms of the default checks on real agent runs, and their recall of planted faults.

    python benchmarks/agent_checks.py DATA [--seed 0] [--hits]

DATA holds agentprocessbench/hotpotqa.jsonl. Each fault is written into the messages of one run,
which then goes through the reader like any file. It is found if its step gains evidence of the
right kind and no other step turns into a fault. Harmless changes are planted in the same way.
"""

import argparse
import copy
import json
import random
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from misstep.core.scored import ScoredTrace
from misstep.core.trace import Example, Step
from misstep.data.reader import read_examples
from misstep.data.records import SourcedExample
from misstep.scorers.checks.tools.results import PARTS
from misstep.scorers.specs import load_scorer

Row = dict[str, Any]
BLAMED = ("fault", "corrected")
FORMAL = {"schema", "unreadable call", "unknown tool"}
NAMES = ["web_search", "Search", "serach", "search_", "lookup", "browser.open", "search "]
BREAKS: list[Callable[[str], str]] = [
    lambda text: text[:-1],
    lambda text: text[: len(text) // 2],
    lambda text: text[:-1] + ",}",
    lambda text: text + text,
    lambda text: text + " Let me search.",
    lambda text: f"```json\n{text}\n```",
    lambda text: repr(json.loads(text)),
    lambda text: text.replace('"query_list"', "query_list"),
    lambda text: text[:-1] + ', "limit": NaN}',
    lambda text: str(json.loads(text)["query_list"][0]) + " please",
]
MISTYPINGS: list[Callable[[list[str]], Any]] = [
    lambda queries: {},
    lambda queries: {"queries": queries},
    lambda queries: {"query_list": queries[0]},
    lambda queries: {"query_list": None},
    lambda queries: {"query_list": [queries]},
    lambda queries: {"query_list": [*queries, 7]},
    lambda queries: {"query_list": {"text": queries[0]}},
    lambda queries: {"query_list": queries, "query": queries},
    lambda queries: queries,
    lambda queries: json.dumps({"query_list": queries}),
]
LASTING = [
    "missing query_list/query",
    "invalid query: operators are not supported",
    "the query is too long (limit 20 characters)",
    "permission denied for this index",
    "index 'wiki-2018' does not exist",
    "401 Unauthorized",
    "API key has been revoked",
    "query_list must hold exactly 3 items",
    "unknown collection",
]
PASSING = [
    "the request timed out after 30s",
    "rate limit exceeded",
    "503 Service Unavailable",
    "connection reset by peer",
    "index not found yet, still loading",
    "invalid response from upstream",
    "something went wrong",
]
WRAPPINGS: list[Callable[[str], Row]] = [
    lambda why: {"content": json.dumps({"error": why})},
    lambda why: {"content": json.dumps({"error": {"type": "tool_error", "message": why}})},
    lambda why: {"content": json.dumps({"success": False, "message": why})},
    lambda why: {"content": json.dumps({"status": "error", "detail": why})},
    lambda why: {"content": f"Error: {why}"},
    lambda why: {"content": f"Error executing tool search: {why}"},
    lambda why: {"content": why, "is_error": True},
    lambda why: {
        "content": 'Traceback (most recent call last):\n  File "tools.py", line 9, in search\n'
        f"    return index.search(queries, timeout=30)\nRuntimeError: {why}"
    },
]


def _function(row: Row, at: int) -> Row:
    return row["messages"][at]["tool_calls"][0]["function"]


def rename(row: Row, at: int, rng: random.Random) -> int:
    _function(row, at)["name"] = rng.choice(NAMES)
    return 0


def break_json(row: Row, at: int, rng: random.Random) -> int:
    call = _function(row, at)
    call["arguments"] = rng.choice(BREAKS)(call["arguments"].strip())
    return 0


def mistype(row: Row, at: int, rng: random.Random) -> int:
    call = _function(row, at)
    queries = json.loads(call["arguments"])["query_list"]
    call["arguments"] = json.dumps(rng.choice(MISTYPINGS)(queries))
    return 0


def retry_after(results: Callable[[random.Random], Row], *between: Row) -> Callable[..., int]:
    """Put an attempt with such a result before the call. The call is then one step later."""

    def plant(row: Row, at: int, rng: random.Random) -> int:
        call = _function(row, at)
        arguments = dict(reversed(json.loads(call["arguments"]).items()))
        respelt = json.dumps(
            arguments, indent=rng.choice([None, 1]), ensure_ascii=rng.random() < 0.5
        )
        attempt = {"id": "planted", "type": "function", "function": call | {"arguments": respelt}}
        row["messages"][at:at] = [
            {"role": "assistant", "content": "", "tool_calls": [attempt]},
            {"role": "tool", "tool_call_id": "planted", **results(rng)},
            *between,
        ]
        return 1

    return plant


def error_from(causes: list[str]) -> Callable[[random.Random], Row]:
    return lambda rng: rng.choice(WRAPPINGS)(rng.choice(causes))


def hit_about_an_error(rng: random.Random) -> Row:
    text = f"Error: {rng.choice(LASTING)}"
    hit = json.dumps({"result": [[{"document": {"contents": text}}]]})
    return {"content": rng.choice([hit, f"1. How to fix '{text}'", f"{text}\nINFO: restarted"])}


USER = {"role": "user", "content": "I have fixed that. Try again."}
PLANTINGS: dict[str, tuple[Callable[..., int], str | None]] = {
    "A tool that was not offered": (rename, "unknown tool"),
    "Arguments that are not JSON": (break_json, "unreadable call"),
    "Arguments that break the schema": (mistype, "schema"),
    "A repeat after a lasting error": (retry_after(error_from(LASTING)), "repeated call"),
    "Harmless: a retry after a passing error": (retry_after(error_from(PASSING)), None),
    "Harmless: a retry after a user's turn": (retry_after(error_from(LASTING), USER), None),
    "Harmless: a repeat after a hit about an error": (retry_after(hit_about_an_error), None),
}


def examples_of(path: Path) -> list[Example]:
    items = list(read_examples(path))
    if bad := [item for item in items if not isinstance(item, SourcedExample)]:
        raise SystemExit(str(bad[0]))
    return [item.example for item in items if isinstance(item, SourcedExample)]


def scored(examples: list[Example], spec: str) -> list[ScoredTrace]:
    return load_scorer([spec]).score([example.trace for example in examples])


def blamed(trace: ScoredTrace) -> set[int]:
    return {index for index, step in enumerate(trace.steps) if step.status in BLAMED}


def labelled(examples: list[Example], traces: list[ScoredTrace]) -> Iterator[tuple[str, Any, Any]]:
    for example, trace in zip(examples, traces, strict=True):
        for index, (label, step) in enumerate(zip(example.labels or (), trace.steps, strict=True)):
            yield f"{example.trace.id} step {index + 1}", label, step


def false_alarms(examples: list[Example], traces: list[ScoredTrace]) -> None:
    good = [(place, step) for place, label, step in labelled(examples, traces) if label == 1]
    faults = [(place, step) for place, step in good if step.status in BLAMED]
    formal = [one for one in faults if {claim.kind for claim in one[1].evidence} <= FORMAL]
    others = [one for one in faults if one not in formal]
    print(f"{len(good)} steps in {len(traces)} runs were labelled good")
    for title, some in (("Calls that break the tools' definitions", formal), ("Others", others)):
        print(f"{title} blamed: {len(some)} ({len(some) / len(good):.1%})")
        for place, step in some:
            print(f"  {place}: {step.reason}")


def sound_calls(row: Row, trace: ScoredTrace) -> list[tuple[int, int]]:
    """The step and the message of each turn whose first call has queries and no fault."""
    turns = [at for at, message in enumerate(row["messages"]) if message["role"] == "assistant"]
    return [
        (index, at)
        for index, at in enumerate(turns)
        if row["messages"][at].get("tool_calls")
        and index not in blamed(trace)
        and json.loads(_function(row, at)["arguments"])["query_list"]
    ]


def planted(rows: list[Row], traces: list[ScoredTrace], seed: int, path: Path) -> None:
    for title, (plant, kind) in PLANTINGS.items():
        rng, changed, expected = random.Random(f"{seed} {title}"), [], []
        for row, trace in zip(copy.deepcopy(rows), traces, strict=True):
            if choices := sound_calls(row, trace):
                index, at = rng.choice(choices)
                shift = plant(row, at, rng)
                changed.append({key: row[key] for key in ("messages", "tools")})
                before = {step + shift * (step > index) for step in blamed(trace)}
                expected.append((index + shift, before))
        path.write_text("".join(json.dumps(row) + "\n" for row in changed), encoding="utf-8")
        right = 0
        for trace, (index, before) in zip(
            scored(examples_of(path), "checks"), expected, strict=True
        ):
            kinds = {claim.kind for claim in trace.steps[index].evidence}
            new = blamed(trace) - before
            right += not new if kind is None else new == {index} and kind in kinds
        outcome = "left alone" if kind is None else "found"
        print(f"{title}: {right} of {len(expected)} {outcome} ({right / len(expected):.1%})")


def heuristics(examples: list[Example], show_hits: bool) -> None:
    steps = list(labelled(examples, scored(examples, "results")))
    print(f"`results` on {len(steps)} steps, {sum(s[1] == 0 for s in steps)} labelled wrong")
    for part in PARTS:
        hits = [(place, label, step) for place, label, step in steps if step.parts.get(part) == 0]
        labels = Counter(label for _, label, _ in hits)
        print(f"  {part}: blames {len(hits)} ({labels[0]} labelled wrong, {labels[1]} good)")
        for place, label, step in hits if show_hits else ():
            start, end = step.evidence[0].span
            around = step.text[max(start - 60, 0) : end + 30]
            print(f"    {place}, label {label}: {step.reason} | {around[:200]!r}")


def misreported(examples: list[Example], seed: int) -> None:
    """Change a number that the last step took from a result into one that the run lacks."""
    rng, changed = random.Random(seed), []
    for example, before in zip(examples, scored(examples, "results"), strict=True):
        *earlier, last = example.trace.steps
        told = " ".join(c.result.text for step in earlier for c in step.calls if c.result)
        numbers = [one for one in re.finditer(r"\b[1-9]\d{2,3}\b", last.prose) if one[0] in told]
        if numbers and not blamed(before):
            old = rng.choice(numbers)
            near = (str(int(old[0]) + shift) for shift in rng.sample(range(-40, 41), 81))
            new = next(one for one in near if one not in repr(example.trace))
            last = Step(last.prose[: old.start()] + new + last.prose[old.end() :])
            changed.append(Example(replace(example.trace, steps=(*earlier, last))))
    found = sum(blamed(one) == {len(one.steps) - 1} for one in scored(changed, "results"))
    print(f"  a number changed in the last step: {found} of {len(changed)} found")


def main(data: Path, seed: int, hits: bool) -> None:
    path = data / "agentprocessbench" / "hotpotqa.jsonl"
    examples = examples_of(path)
    traces = scored(examples, "checks")
    false_alarms(examples, traces)
    heuristics(examples, hits)
    misreported(examples, seed)
    with path.open(encoding="utf-8") as lines, tempfile.TemporaryDirectory() as folder:
        planted(list(map(json.loads, lines)), traces, seed, Path(folder) / "planted.jsonl")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--hits", action="store_true", help="list what `results` blames")
    main(**vars(parser.parse_args()))
