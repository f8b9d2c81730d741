"""Step AUROC of guessing from position and length, fitted on one file and measured on others.

    python benchmarks/position_baseline.py TRAINING.jsonl TEST...

`misstep evaluate` fits this baseline on the test file's own labels, which a trained model never
sees. Fitted on the model's training data, it is the like-for-like comparison.
"""

import argparse
from pathlib import Path

import numpy as np

from misstep.core.stats import Ranking, fit_logistic
from misstep.core.trace import Example
from misstep.data.reader import read_examples
from misstep.data.records import SourcedExample
from misstep.evaluation.metrics import Observations, observe, position_features
from misstep.scorers.specs import load_scorer


def observed(path: Path) -> Observations:
    silent = load_scorer([lambda problem, steps: [None] * len(steps)])
    items = (item for item in read_examples(path) if isinstance(item, SourcedExample))
    examples: list[Example] = [item.example for item in items if item.example.labels]
    scored = silent.score([example.trace for example in examples])
    return observe(zip(scored, (example.labels for example in examples), strict=True))[0]


def main(training: Path, tests: list[Path]) -> None:
    seen = observed(training)
    weights = fit_logistic(position_features(seen)[seen.labelled_S], seen.wrong_S[seen.labelled_S])
    for path in tests:
        test = observed(path)
        scores = -(position_features(test) @ weights)[test.labelled_S]
        auroc = Ranking(scores, ~test.wrong_S[test.labelled_S]).auroc(np.ones(len(scores)))
        print(f"{path.name}: {auroc:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("training", type=Path)
    parser.add_argument("tests", type=Path, nargs="+")
    main(**vars(parser.parse_args()))
