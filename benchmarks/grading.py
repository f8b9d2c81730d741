"""Agreement of Misstep's grading with Math-Verify's tests and with stored labels.

    python benchmarks/grading.py --math-verify CHECKOUT/tests --data DATA [--list]

Math-Verify's tests are in its source distribution. They are parsed, and never run.
"""

import argparse
import ast
import json
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from misstep import Step, Trace
from misstep.data.answers.correctness import is_correct
from misstep.data.layouts.references import to_reference


class Case(NamedTuple):
    problem: str
    solution: str
    reference: str
    label: bool


def math_verify_cases(tests: Path) -> Iterator[Case]:
    """Each row of each literal table that opens with a reference and a prediction."""
    for path in sorted(tests.glob("test_*.py")):
        for call in ast.walk(ast.parse(path.read_text())):
            if not (isinstance(call, ast.Call) and ast.unparse(call.func).endswith("parametrize")):
                continue
            try:
                names, rows = map(ast.literal_eval, call.args[:2])
            except ValueError:
                continue
            columns = names.replace(" ", "").split(",")
            for row in rows if columns[:2] == ["gold", "pred"] else ():
                cells = dict(zip(columns, row, strict=True))
                label = cells.get("expected", cells.get("result"))
                yield Case("", cells["pred"], cells["gold"], bool(label))


def _rows(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def labelled_sets(data: Path) -> dict[str, list[Case]]:
    sums = _rows(data / "bigbench-mistake/multistep_arithmetic.jsonl")
    return {
        "MATH-500, reference solutions": [
            Case(row["problem"], row["solution"], row["answer"], True)
            for row in _rows(data / "math500/test.jsonl")
        ],
        "Qwen2.5-Math samples": [
            Case(row["question"], text, row["answer"], label)
            for row in _rows(data / "qwen-math-pool/math_cot_100.jsonl")
            for text, label in zip(row["response"], row["score"], strict=True)
        ],
        "GSM8K, example model solutions": [
            Case(row["question"], one["solution"], row["ground_truth"], one["is_correct"])
            for row in _rows(data / "gsm8k/example_model_solutions.jsonl")
            for one in row.values()
            if isinstance(one, dict)
        ],
        "GSM8K, reference solutions without their answer line": [
            Case(row["question"], row["answer"].partition("####")[0], row["answer"], True)
            for row in _rows(data / "gsm8k/test.jsonl")
        ],
        "BIG-Bench sums, the problem in a box": [
            Case(row["input"], rf"\boxed{{{row['input'].rstrip(' =')}}}", row["target"], False)
            for row in sums
        ],
    }


def report(name: str, cases: Iterable[Case], *, lists: bool) -> None:
    start = time.perf_counter()
    graded = [
        (case, is_correct(Trace(case.problem, (Step(case.solution),)), reference))
        for case in cases
        if (reference := to_reference(case.reference))
    ]
    seconds = time.perf_counter() - start
    differing = [(case, grade) for case, grade in graded if bool(grade) != case.label]
    agreed, undecided = len(graded) - len(differing), sum(grade is None for _, grade in graded)
    print(
        f"{name}: {agreed} of {len(graded)} agree ({agreed / len(graded):.1%}), "
        f"{undecided} undecided, {seconds:.1f} s"
    )
    for case, grade in differing if lists else ():
        print(f"  {grade}, not {case.label}: {case.reference[-70:]!r} and {case.solution[-90:]!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--math-verify", type=Path, help="the folder of Math-Verify's tests")
    parser.add_argument("--data", type=Path, help="the folder of data sets")
    parser.add_argument("--list", action="store_true", help="print each disagreement")
    options = parser.parse_args()
    if options.math_verify:
        report("Math-Verify's tests", math_verify_cases(options.math_verify), lists=options.list)
    for name, cases in labelled_sets(options.data).items() if options.data else ():
        report(name, cases, lists=options.list)


if __name__ == "__main__":
    main()
