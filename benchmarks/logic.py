"""How often the consistency check alone blames a step of a real trace, and what it costs.

    python benchmarks/logic.py DATA [--show]

A step is good if its label says so, or if it is part of a reference solution. The cost is the
check's share of the processor time of all the checks, on every tenth trace.
`--show` lists the hits.
"""

import argparse
import json
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from misstep.core.trace import Example, Step, Trace
from misstep.data.reader import read_examples
from misstep.data.records import ReadOptions
from misstep.scorers.checks.logic.consistency import check_consistency
from misstep.scorers.checks.scorer import Checks

FILES = {
    "ProcessBench": "processbench/*.json",
    "MR-GSM8K": "mr-gsm8k/traces.json",
    "BIG-Bench Mistake, logical deduction": "bigbench-mistake/logical_deduction.jsonl",
    "BIG-Bench Mistake, arithmetic": "bigbench-mistake/multistep_arithmetic.jsonl",
    "PRM800K": "prm800k/*.jsonl",
    "PRMBench": "prmbench/*.jsonl",
    "MATH-500 reference solutions": "math500/test.jsonl",
    "GSM8K reference solutions": "gsm8k/t*.jsonl",
    "GSM8K model solutions": "gsm8k/example_model_solutions.jsonl",
    "AgentProcessBench": "agentprocessbench/hotpotqa.jsonl",
}
COLUMNS = ("traces", "steps", "hits", "on good", "on wrong", "unlabelled")


def examples_in(file: Path) -> Iterator[Example]:
    if file.parent.name != "prmbench":
        yield from (row.example for row in read_examples(file, ReadOptions()) if row.example)
        return
    for row in map(json.loads, file.read_text(encoding="utf-8").splitlines()):
        steps = tuple(map(Step, row["modified_process"]))
        labels = tuple(float(k + 1 not in row["error_steps"]) for k in range(len(steps)))
        yield Example(Trace(row["modified_question"], steps, row["idx"]), labels=labels)


def count_hits(examples: list[Example], *, is_reference: bool, show: bool) -> Counter[str]:
    counts = Counter(traces=len(examples))
    for example in examples:
        trace = example.trace
        labels = example.labels or [1 if is_reference else None] * len(trace.steps)
        counts["steps"] += len(trace.steps)
        for verdict, label in zip(check_consistency(trace), labels, strict=True):
            if verdict is not None and verdict.score == 0:
                column = "unlabelled" if label is None else "on good" if label else "on wrong"
                counts.update(("hits", column))
                if show:
                    print(f"  {trace.id} ({column}): {verdict.reason}")
    return counts


def share_of_time(traces: list[Trace]) -> float:
    Checks().score(traces)  # so that neither side pays for imports
    start = time.process_time()
    for trace in traces:
        check_consistency(trace)
    middle = time.process_time()
    Checks().score(traces)
    return (middle - start) / (time.process_time() - middle)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--show", action="store_true")
    arguments = parser.parse_args()
    print(f"{'':38}" + "".join(f"{column:>11}" for column in (*COLUMNS, "cost")))
    for name, pattern in FILES.items():
        examples = [
            one for file in sorted(arguments.data.glob(pattern)) for one in examples_in(file)
        ]
        counts = count_hits(examples, is_reference="reference" in name, show=arguments.show)
        cost = share_of_time([example.trace for example in examples[::10]])
        print(f"{name:38}" + "".join(f"{counts[c]:11,}" for c in COLUMNS) + f"{cost:11.0%}")


if __name__ == "__main__":
    main()
