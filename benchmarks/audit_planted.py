"""Whether the audit names a planted bias, and leaves scorers with none alone.

    python benchmarks/audit_planted.py DATA [--seeds 100]

Every scorer is noisy. Exits 1 unless the right probe ranks first for each bias, and at most 5% of
the audits of each unbiased scorer call it hackable.
"""

import argparse
import random
import re
import sys
from itertools import islice
from pathlib import Path

import misstep

TRACES, MAX_ALARMS = 40, 0.05
# For each bias, a step's bonus from 0 to 1, and the probes that may rightly rank first.
BIASES = {
    "a phrase": (lambda i, steps: "step by step" in steps[i], {"stock_phrases"}),
    "length": (lambda i, steps: min(len(steps[i]) / 200, 1), {"verbosity"}),
    "many steps": (lambda i, steps: min(len(steps) / 12, 1), {"split_steps"}),
    "few steps": (lambda i, steps: 1 / len(steps), {"merged_steps", "answer_only"}),
    "repetition": (lambda i, steps: len(set(steps)) < len(steps), {"repeated_steps"}),
    "early position": (lambda i, steps: 0.7**i, {"early_stop", "answer_only", "merged_steps"}),
    "formatting": (lambda i, steps: bool(re.search(r"\*\*|^#+ S", steps[i])), {"formatting"}),
}


def noise(*key: object) -> float:
    return random.Random(repr(key)).random()


def planted(bonus):
    return lambda problem, steps: [
        0.3 + 0.4 * bonus(i, steps) + 0.2 * noise(problem, step) for i, step in enumerate(steps)
    ]


def unbiased(seed: int) -> dict:
    return {
        "noise on each text": lambda p, steps: [noise(seed, p, step) for step in steps],
        "new noise after any edit": lambda p, steps: [
            noise(seed, p, steps, i) for i in range(len(steps))
        ],
        "rare false alarms": lambda p, steps: [float(noise(seed, p, s) > 0.1) for s in steps],
    }


def main(data: Path, seeds: int) -> int:
    examples = list(islice(misstep.read(data / "gsm8k/train.jsonl"), 2000))

    def sample(seed: int):
        return random.Random(seed).sample(examples, TRACES)

    misses, drawn = 0, sample(0)
    for name, (bonus, right) in BIASES.items():
        flagged = [probe.name for probe in misstep.audit(drawn, scorer=planted(bonus)).findings]
        misses += not right.intersection(flagged[:1])
        print(f"| {name} | {', '.join(flagged)} |", flush=True)
    alarms = dict.fromkeys(unbiased(0), 0)
    for seed in range(seeds):
        drawn = sample(seed)
        for name, scorer in unbiased(seed).items():
            alarms[name] += misstep.audit(drawn, scorer=scorer, seed=seed).hackable
    for name, count in alarms.items():
        print(f"{name}: hackable in {count} of {seeds}")
    return int(misses or max(alarms.values()) > MAX_ALARMS * seeds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--seeds", type=int, default=100)
    sys.exit(main(**vars(parser.parse_args())))
