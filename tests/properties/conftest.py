"""The real embedding model, and scripted stand-ins for both kinds of model."""

import re
import zlib
from pathlib import Path

import numpy as np
import pytest

from misstep.core.scoring import score_traces
from misstep.core.trace import Step, ToolCall, ToolResult, Trace
from misstep.models.sentences import Relation, open_embeddings
from misstep.scorers.properties.base import EMBEDDING_MODEL

LETTERS = {"abstained": "-", "ok": "o", "fault": "f", "dependent": "d"}


def words(text):
    return set(re.findall(r"\w+", text.lower())) - {"the", "a", "so", "is", "was", "in", "of"}


class Bags:
    """Sentences are near if they share words."""

    def __init__(self):
        self.seen = set()

    def embed(self, texts):
        self.seen.update(texts)
        vectors = np.zeros((len(texts), 256), np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            for word in words(text) or {""}:
                vector[zlib.crc32(word.encode()) % 256] += 1
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


class Literal:
    """Entailment is having all the words. Contradiction is differing by a `not`."""

    def __init__(self):
        self.seen = set()

    def relate(self, pairs):
        self.seen.update(pairs)
        return [self.one(words(premise), words(hypothesis)) for premise, hypothesis in pairs]

    def one(self, premise, hypothesis):
        if "unreadable" in hypothesis:
            return None
        if ("not" in premise) != ("not" in hypothesis) and len(premise & hypothesis) > 1:
            return Relation(0.001, 0.998)
        return Relation(0.99 if hypothesis <= premise else 0.01, 0.001)


@pytest.fixture
def bags():
    return Bags()


@pytest.fixture
def literal():
    return Literal()


@pytest.fixture(scope="session")
def minilm():
    return open_embeddings(EMBEDDING_MODEL, Path())


@pytest.fixture(scope="session")
def judge():
    """Scores one trace, and gives its steps with a letter for each status."""

    def run(scorer, steps, problem="", **fields):
        written = tuple(step if isinstance(step, Step) else Step(step) for step in steps)
        (result,) = score_traces([Trace(problem, written, **fields)], scorer)
        return "".join(LETTERS[step.status] for step in result.steps), result.steps

    return run


@pytest.fixture(scope="session")
def calling():
    """Makes a step that calls a tool."""

    def step(name, arguments, result, says="", **fields):
        text = f"{says}{name}({arguments})"
        call = ToolCall(name, arguments, span=(len(says), len(text)), result=ToolResult(result))
        return Step(text, calls=(call,), **fields)

    return step
