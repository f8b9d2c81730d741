"""Saves what the commands give on the development data, to show that a change alters nothing.

    python benchmarks/snapshot.py DATA BEFORE
    python benchmarks/snapshot.py DATA AFTER
    diff -r BEFORE AFTER

Each command's rows or JSON go to a file of its name, with its exit status in `statuses.json`.
"""

import argparse
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

EXAMPLES = Path(__file__).parents[1] / "examples"
TOY = "py:examples/toy.py"
SCORED = [
    "processbench",
    "mr-gsm8k/traces.json",
    "bigbench-mistake",
    "agentprocessbench/hotpotqa.jsonl",
    "tau-bench",
    "qwen-math-pool",
    "thinking",
]
STORED_SCORES = "file:{data}/processbench-scores/Qwen2.5-Math-PRM-7B.jsonl"
FIRST = {
    **{
        f"score-{Path(name).parts[0]}": f"score {{data}}/{name} --workers 1 -o -" for name in SCORED
    },
    "score": "score examples/solutions.jsonl -o -",
    "score-rules": "score examples/runs.jsonl --rules examples/rules.toml -o -",
    "evaluate": "evaluate {data}/processbench/gsm8k.json --json",
    "compare": f"evaluate examples/test.jsonl --scorer {TOY}:reward --compare checks --json",
    "calibrate": f"calibrate {{data}}/processbench --scorer {STORED_SCORES} --json",
    "audit": f"audit examples/solutions.jsonl --scorer {TOY}:reward --sample 30 --json",
    "select": "select examples/solutions.jsonl --json",
    "watch": "watch examples/rollouts.jsonl --json",
    "search": f"search examples/problems.jsonl --policy {TOY}:policy --method beam -o -",
    "inject": "label examples/solutions.jsonl --method inject -o -",
    "bisect": f"label examples/solutions.jsonl --method bisect --policy {TOY}:policy -o -",
}
ON_THOSE = {
    "filter": "filter score.jsonl --best",
    "credit": "credit score.jsonl",
    "pairs": "pairs score.jsonl -o -",
    "agreement": "agreement examples/solutions.jsonl bisect.jsonl --json",
}


def main(data: Path, out: Path, jobs: int) -> None:
    shutil.copytree(EXAMPLES, out / "examples", dirs_exist_ok=True)

    def run(name: str, command: str) -> int:
        words = [word.format(data=data.resolve()) for word in command.split()]
        with (out / f"{name}.jsonl").open("wb") as file:
            program = [sys.executable, "-m", "misstep", *words]
            return subprocess.call(program, cwd=out, stdout=file, stderr=subprocess.DEVNULL)

    statuses: dict[str, int] = {}
    with ThreadPoolExecutor(jobs) as pool:
        for commands in FIRST, ON_THOSE:
            statuses |= zip(commands, pool.map(run, commands, commands.values()), strict=True)
    shutil.rmtree(out / "examples")
    (out / "statuses.json").write_text(json.dumps(statuses, indent=1), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--jobs", type=int, default=2)
    main(**vars(parser.parse_args()))
