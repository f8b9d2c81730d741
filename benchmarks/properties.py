"""Step AUROC of the properties beside position and length, and cases for the real inference model.

    python benchmarks/properties.py redundancy DATA/prmbench/redundency.jsonl
    python benchmarks/properties.py circularity DATA/prmbench/circular.jsonl
    python benchmarks/properties.py contradiction DATA/prmbench/step_contradiction.jsonl
    python benchmarks/properties.py hops DATA/agentprocessbench/hotpotqa.jsonl
    python benchmarks/properties.py cases

Problems are split by their hash. The scorers were designed on one half, and the other is the
default. The baseline is that of `misstep evaluate`, fitted by cross-validation on the same traces.
"""

import argparse
import hashlib
import json
import re
import shelve
import time
from collections.abc import MutableMapping, Sequence
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from misstep.core.stats import Ranking, bootstrap
from misstep.core.trace import Example, Step, Trace
from misstep.data.reader import read_examples
from misstep.data.records import SourcedExample
from misstep.evaluation.metrics import Observations, observe, position_and_length
from misstep.models.sentences import Infers, Relation
from misstep.scorers.loaded import LoadedScorer
from misstep.scorers.properties import sentences
from misstep.scorers.specs import load_scorer

HALVES = ("design", "held-out")
# Whether a step's wording gives it away. The first two scorers read such words. The inference
# model is given no list, but PRMBench's injected steps often say that they are wrong.
TELLS = {
    "redundancy": lambda text: sentences.checks(text) or sentences.repeats(text),
    "circularity": lambda text: sentences.checks(text) or re.search("assum|suppos", text, re.I),
    "contradiction": re.compile(
        "incorrect|mistak|wrong|erro[nr]|contradict|inconsist", re.I
    ).search,
}
CURIE = ("Marie Curie was born in Warsaw in 1867.", "Warsaw is the capital of Poland.")
# The scorer, the problem, the steps, and the status of each step. Hops are given `CURIE`.
CASES = [
    ("contradiction", "", ["The shop is open on Sunday.", "The shop is closed on Sunday."], "-f"),
    ("contradiction", "", ["The shop is open on Sunday.", "The shop is open at weekends."], "-o"),
    ("contradiction", "", ["The shop is open on Sunday.", "The bank is shut on Monday."], "-o"),
    ("contradiction", "Tom has no sisters.", ["Tom's sister is older than he is."], "f"),
    ("contradiction", "", ["The key is red.", "Doors have locks.", "The key is blue."], "-of"),
    ("contradiction", "", ["The train leaves at 9.", "Wait, the train leaves at 10."], "-o"),
    ("contradiction", "", ["Suppose that n is even.", "Suppose that n is odd."], "-o"),
    ("contradiction", "", ["The butler was asleep.", "Was the butler awake?"], "--"),
    ("contradiction", "", ["Ann has 3 apples.", "Bob has 5 apples."], "-o"),
    ("contradiction", "", ["Ann has 3 apples.", "Ann has 5 apples."], "-f"),
    ("hops", "Where was Curie born?", ["Curie was born in Warsaw."], "o"),
    ("hops", "Where was Curie born?", ["Curie was born in Krakow."], "f"),
    ("hops", "Where was Curie born?", ["Curie was born in Warsaw in 1876."], "f"),
    ("hops", "Where was Curie born?", ["Curie was born in the capital of Poland."], "o"),
    ("hops", "Where was Curie born?", ["Curie won two Nobel prizes."], "f"),
    ("hops", "Where was Curie born?", ["I will look up her birthplace."], "-"),
    ("hops", "Where was Curie born?", ["Curie died in France.", "So she died in Europe."], "fd"),
    ("hops", "Which city is the capital of Poland?", ["<answer>Warsaw</answer>"], "o"),
    ("hops", "Which city is the capital of Poland?", ["<answer>Krakow</answer>"], "f"),
    ("hops", "Was Curie a chemist?", ["Curie was a chemist."], "f"),
]
LETTERS = {"abstained": "-", "ok": "o", "fault": "f", "dependent": "d"}


class Remembered:
    """The inference model's outputs on disk, so that a slow run can be stopped and taken up."""

    def __init__(self, model: Infers, stored: MutableMapping[str, Relation | None]) -> None:
        self.model, self.stored = model, stored

    def relate(self, pairs: Sequence[tuple[str, str]]) -> list[Relation | None]:
        new = [pair for pair in pairs if json.dumps(pair) not in self.stored]
        self.stored.update(zip(map(json.dumps, new), self.model.relate(new), strict=True))
        return [self.stored[json.dumps(pair)] for pair in pairs]


def loaded(name: str, stored: MutableMapping[str, Relation | None]) -> LoadedScorer:
    recipe = load_scorer([name])
    if hasattr(recipe.scorer, "inference"):
        recipe.scorer.inference = Remembered(recipe.scorer.inference, stored)
    return recipe


def half_of(example: Example) -> str:
    problem = example.fields.get("original_question", example.trace.problem)
    return HALVES[hashlib.sha256(re.sub(r"\W", "", problem.lower()).encode()).digest()[0] % 2]


def compare(seen: Observations, ours_S: np.ndarray, theirs_S: np.ndarray, on_S: np.ndarray) -> str:
    """Both AUROCs, and the interval of their difference with problems resampled together."""
    good, problems = ~seen.wrong_S[on_S], seen.problem_T[seen.trace_S[on_S]]
    rankings = Ranking(ours_S[on_S], good), Ranking(theirs_S[on_S], good)
    first, second = bootstrap(
        lambda weights: [ranking.auroc(weights[problems]) for ranking in rankings],
        seen.problem_count,
        seed=seen.seed,
    )
    ours, theirs = first.value, second.value
    if ours is None or theirs is None:
        return "no steps of one kind"
    low, high = (first - second).interval
    return (
        f"{ours:.3f} against {theirs:.3f}, difference {ours - theirs:+.3f} "
        f"({low:+.3f} to {high:+.3f}); {len(good):,} steps, {(~good).sum()} wrong"
    )


def measure(name: str, recipe: LoadedScorer, examples: list[Example]) -> None:
    started = time.process_time()
    results = [
        result
        for start in range(0, len(examples), 16)
        for result in recipe.score([example.trace for example in examples[start : start + 16]])
    ]
    seconds = time.process_time() - started
    seen, predicted = observe(zip(results, (example.labels for example in examples), strict=True))
    baseline_S = position_and_length(seen).score_S
    ours_S = np.where(predicted.scored_S, predicted.score_S, 1.0)
    subsets = {"all steps, abstentions as 1": True, "scored steps": predicted.scored_S}
    if name in TELLS:
        texts = (step.text for result in results for step in result.steps)
        subsets["steps without telling words"] = np.array([not TELLS[name](t) for t in texts])
    print(f"{name}: {len(examples)} traces, {seen.problem_count} problems, {seconds:.0f} CPU s")
    for title, on_S in subsets.items():
        print(f"  {title}: {compare(seen, ours_S, baseline_S, seen.labelled_S & on_S)}")
    wrong, good = (ours_S[seen.labelled_S & (seen.wrong_S == w)] < 0.5 for w in (True, False))
    print(f"  below 0.5: {wrong.mean():.1%} of wrong steps, {good.mean():.1%} of good steps")


def try_cases(stored: MutableMapping[str, Relation | None]) -> None:
    passed = 0
    for name, problem, steps, expected in CASES:
        trace = Trace(problem, tuple(map(Step, steps)), passages=CURIE if name == "hops" else ())
        (result,) = loaded(name, stored).score([trace])
        found = "".join(LETTERS[step.status] for step in result.steps)
        passed += found == expected
        if found != expected:
            print(f"{name}: expected {expected}, found {found}\n{result}")
    print(f"{passed} of {len(CASES)} cases as expected")


def main(
    name: str, file: Path | None, half: str, every: int, limit: int | None, cache: str | None
) -> None:
    with shelve.open(cache) if cache else nullcontext({}) as stored:
        if name == "cases":
            return try_cases(stored)
        rows = (row.example for row in read_examples(file) if isinstance(row, SourcedExample))
        examples = [example for example in rows if example.labels and half_of(example) == half]
        return measure(name, loaded(name, stored), examples[::every][:limit])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", choices=[*TELLS, "hops", "cases"])
    parser.add_argument("file", type=Path, nargs="?")
    parser.add_argument("--half", choices=HALVES, default=HALVES[1])
    parser.add_argument("--every", type=int, default=1, help="take every Nth trace")
    parser.add_argument("--limit", type=int, help="stop after so many traces")
    parser.add_argument("--cache", help="a file in which to keep the inference model's outputs")
    arguments = parser.parse_args()
    if (arguments.name == "cases") != (arguments.file is None):
        parser.error("give a labelled file with a scorer, and none with `cases`")
    main(**vars(arguments))
