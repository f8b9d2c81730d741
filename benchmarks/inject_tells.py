"""Whether injected errors give themselves away by their surface, and which the checks find.

    python benchmarks/inject_tells.py DATA/gsm8k/train.jsonl OUT.jsonl [FLAGS OF misstep label]

It runs `misstep label --method inject`, unless OUT.jsonl exists. Each AUROC is cross-validated
with the problems split five ways; 0.5 means no tell.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
import zlib
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from misstep.core.stats import Ranking, fit_logistic, logistic

FOLDS, BINS, ROUNDS, DEPTH, RATE, RIDGE = 5, 24, 40, 3, 0.3, 20.0
NOTE = re.compile(r"<<[^<>]*=([^<>=]*)>>(\d[\d,]*(?:\.\d+)?|\.\d+)?")
NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?|\.\d+")
CALCULATION = re.compile(r"\d.*?(?:[-+*/x×÷−–]|\\times|\\div|\\cdot|\}\{).*?\d.*?=.*?\d", re.DOTALL)


def misstep(*arguments: object) -> None:
    command = [sys.executable, "-m", "misstep", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr)


def first_error(row: dict) -> int | None:
    return row["labels"].index(False) if False in row["labels"] else None


def position_and_length(row: dict, index: int) -> list[float]:
    steps = row["completions"]
    lengths = [len(step) for step in steps]
    place = [index, index / len(steps), len(steps) - index, len(steps), index == 0]
    size = [lengths[index], len(steps[index].split()), sum(lengths), sum(lengths[:index])]
    return [*place, *np.log1p(size)]


def number_style(text: str) -> list[float]:
    """Of the last number, which is a step's result or a trace's answer, and of them all."""
    numbers = [n.replace(",", "") for n in NUMBER.findall(NOTE.sub(r"\2", text))] or ["0"]
    whole = numbers[-1].partition(".")[0]
    return [
        *(whole.endswith(digit) for digit in "0123456789"),
        len(whole),
        len(whole) - len(whole.rstrip("0")),
        int(whole[:1] or 0),
        np.mean([number[-1] in "05" for number in numbers]),
        np.mean([number[-1] in "02468" for number in numbers]),
        *(bool(pattern.search(text)) for pattern in ODDITIES.values()),
    ]


def operators(text: str) -> list[float]:
    return [text.count(sign) for sign in ("+", "-", "*", "/", " x ", "×", "=", "<<", "$")]


ODDITIES = {
    "a decimal": re.compile(r"\d\.\d"),
    "three decimal places": re.compile(r"\.\d{3}"),
    "a negative result": re.compile(r"=\s*\$?-\d"),
    "a thousands separator": re.compile(r"\d,\d{3}"),
    "four digits without one": re.compile(r">>\d{4}"),
}


def note_disagrees(text: str) -> bool:
    def value(number: str) -> float:
        return float(number.replace(",", ""))

    pairs = [(a, b) for a, b in NOTE.findall(text) if b and NUMBER.fullmatch(a)]
    return any(value(a) != value(b) for a, b in pairs)


def boosted(train: np.ndarray, wrong: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Gradient-boosted trees in which each level has one split, on binned features."""
    edges = [np.unique(np.quantile(column, np.arange(1, BINS) / BINS)) for column in train.T]
    seen, unseen = (
        [np.searchsorted(edge, column) for edge, column in zip(edges, rows.T, strict=True)]
        for rows in (train, test)
    )
    logits = np.full(len(train), np.log(wrong.mean() / (1 - wrong.mean())))
    scores = np.zeros(len(test))
    for _ in range(ROUNDS):
        chance = logistic(logits)
        slopes = (wrong - chance, chance * (1 - chance))
        leaf, test_leaf = np.zeros(len(train), int), np.zeros(len(test), int)
        for level in range(DEPTH):
            gains = [split_gains(leaf * BINS + column, 2**level, slopes) for column in seen]
            feature, cut = np.unravel_index(np.argmax(gains), (len(seen), BINS))
            leaf = 2 * leaf + (seen[feature] > cut)
            test_leaf = 2 * test_leaf + (unseen[feature] > cut)
        gradient, curvature = (np.bincount(leaf, slope, 2**DEPTH) for slope in slopes)
        change = RATE * gradient / (curvature + RIDGE)
        logits, scores = logits + change[leaf], scores + change[test_leaf]
    return scores


def split_gains(cells: np.ndarray, leaves: int, slopes: tuple[np.ndarray, ...]) -> np.ndarray:
    g, h = (np.bincount(cells, s, leaves * BINS).reshape(leaves, BINS).cumsum(1) for s in slopes)
    return (g**2 / (h + RIDGE) + (g[:, -1:] - g) ** 2 / (h[:, -1:] - h + RIDGE)).sum(0)


def linear(train: np.ndarray, wrong: np.ndarray, test: np.ndarray) -> np.ndarray:
    def scaled(rows: np.ndarray) -> np.ndarray:
        return np.c_[(rows - train.mean(0)) / (train.std(0) + 1e-9), np.ones(len(rows))]

    return scaled(test) @ fit_logistic(scaled(train), wrong)


def report(name: str, items: list[tuple[dict, list[float], bool]]) -> None:
    features = np.array([item[1] for item in items], float)
    wrong = np.array([item[2] for item in items])
    folds = np.array([zlib.crc32(item[0]["prompt"].encode()) % FOLDS for item in items])
    figures = []
    for model in (linear, boosted):
        scores = np.zeros(len(items))
        for held in (folds == fold for fold in range(FOLDS)):
            scores[held] = model(features[~held], wrong[~held], features[held])
        figures.append(f"{Ranking(scores, wrong).auroc(np.ones(len(items))):.3f}")
    print(f"| {name} | {wrong.sum():,} | {(~wrong).sum():,} | {' | '.join(figures)} |", flush=True)


def report_tells(rows: list[dict]) -> None:
    steps = [
        (row, index, text, index == first_error(row))
        for row in rows
        for index, text in enumerate(row["completions"])
        if index == first_error(row) or (row["labels"][index] and CALCULATION.search(text))
    ]
    placed = [(row, position_and_length(row, index), wrong) for row, index, _, wrong in steps]
    styled = [(row, number_style(text) + operators(text), wrong) for row, _, text, wrong in steps]
    print("\n| AUROC | Wrong | Correct | Linear | Boosted trees |\n|---|--:|--:|--:|--:|")
    report("Steps: position and length", placed)
    report(
        "The same, against correct traces only", [p for p in placed if p[2] or not p[0]["fault"]]
    )
    report("The same, within flawed traces only", [p for p in placed if p[0]["fault"]])
    report("Steps: digits, roundness, number style and operators", styled)
    right = {row["id"]: row["completions"] for row in rows if not row["fault"]}
    twins = [
        (row, number_style(version) + operators(version), version is text)
        for row, index, text, wrong in steps
        if wrong
        for version in (text, right[row["id"]][index + (row["fault"] == "drop")])
    ]
    report("The same, against the step as it was", twins)
    texts = [(row, "\n".join(row["completions"]), bool(row["fault"])) for row in rows]
    sizes = [(r, [len(r["completions"]), np.log(len(text))], wrong) for r, text, wrong in texts]
    report("Traces: steps and characters", sizes)
    report(
        "Traces: digits, roundness, number style", [(r, number_style(t), w) for r, t, w in texts]
    )
    if any(row["fault"] == "drop" for row in rows):
        report(
            "Traces: a dropped step, by size", [s for s in sizes if s[0]["fault"] in ("", "drop")]
        )

    print("\n| Traces with | Correct | Flawed | Flawed, though their source has none |")
    print("|---|--:|--:|--:|")
    tests = {name: pattern.search for name, pattern in ODDITIES.items()}
    for name, test in (tests | {"a note that the text contradicts": note_disagrees}).items():
        right = {row["id"]: bool(test(text)) for row, text, wrong in texts if not wrong}
        flawed = [(bool(test(text)), right[row["id"]]) for row, text, wrong in texts if wrong]
        shares = f"{np.mean([*right.values()]):.1%} | {np.mean([has for has, _ in flawed]):.1%}"
        print(f"| {name} | {shares} | {sum(has and not had for has, had in flawed)} |")


def report_checks(labels: Path, rows: list[dict]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        misstep("score", labels, "--scorer", "checks", "-o", scored := Path(folder, "scored.jsonl"))
        found = [json.loads(line)["first_error"] for line in scored.read_bytes().splitlines()]
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for row, blamed in zip(rows, found, strict=True):
        at = first_error(row)
        is_early = blamed is not None and (at is None or blamed < at)
        outcome = "none" if blamed is None else "exact" if blamed == at else "later"
        counts[row["fault"] or "correct"]["earlier" if is_early else outcome] += 1
    print("\n| Kind | Traces | The checks blame that step | A correct step | A later step |")
    print("|---|--:|--:|--:|--:|")
    for kind, count in sorted(counts.items()):
        total, exact = count.total(), count["exact"] / count.total()
        print(f"| {kind} | {total:,} | {exact:.1%} | {count['earlier']} | {count['later']} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("traces", type=Path)
    parser.add_argument("out", type=Path)
    given, flags = parser.parse_known_args()
    if not given.out.exists():
        started = time.perf_counter()
        misstep("label", given.traces, "--method", "inject", "-o", given.out, *flags)
        print(f"{time.perf_counter() - started:.0f} s")
    rows = [json.loads(line) for line in given.out.read_bytes().splitlines()]
    flawed = [row for row in rows if row["fault"]]
    sources = len({row["id"] for row in flawed})
    print(f"{len(flawed):,} flawed traces, from {sources:,} of {len(rows) - len(flawed):,} correct")
    report_tells(rows)
    report_checks(given.out, rows)


if __name__ == "__main__":
    main()
