import math
import re

import pytest

from misstep import Meaning, ScorerInfo, Step, Trace, Verdict
from misstep.core.scoring import score_traces
from misstep.credit import Method, Rollout
from misstep.models.token_model import Continuation, Logprobs


class Scripted:
    info = ScorerInfo("scripted", meaning=Meaning.VALIDITY, range=(-math.inf, math.inf))

    def __init__(self, verdicts):
        self.verdicts = verdicts

    def score(self, traces):
        return [self.verdicts]


class ScriptedPolicy:
    """A token is a word, a sign or a gap, and 0 ends the turn. Scripts see text, not ids."""

    def __init__(self, *, chances=None, writes=None, slope=None, ratio=None):
        self.chances = chances or (lambda before, token: (0.5 / (1 + len(before) % 3), 0.1))
        self.writes = writes or (lambda before, draw: " x")
        self.slope = slope or (lambda before, token: 0.1)
        self.ratio = ratio or (lambda before, token: len(before) % 3)
        self.pieces, self.lessons, self.draws = [""], [], []

    def encode(self, text):
        pieces = re.findall(r" ?\w+|\s+|.", text)
        self.pieces += [piece for piece in dict.fromkeys(pieces) if piece not in self.pieces]
        return tuple(map(self.pieces.index, pieces))

    def decode(self, ids):
        return "".join(self.pieces[i] for i in ids)

    def prompt_ids(self, trace):
        return self.encode(f"{trace.problem}|")

    def reply_ids(self, text, *, ended):
        return self.encode(text) + (0,) * ended

    def logprobs(self, passages):
        rows = self.each(self.chances, passages)
        return [Logprobs(*([math.log(pair[i]) for pair in row] for i in (0, 1))) for row in rows]

    def sample(self, draws):
        self.draws += draws
        texts = [self.writes(self.decode(draw.before), draw) for draw in draws]
        return [Continuation((*self.encode(text), 0), text.endswith("…")) for text in texts]

    def logprob_jvp(self, passages, update):
        return self.each(self.slope, passages)

    def log_ratios(self, passages):
        return self.each(self.ratio, passages)

    def learn_outcomes(self, passages, right, counted, *, beta, rate):
        self.lessons.append(([self.decode(one.tokens) for one in passages], right, counted))

    def each(self, script, passages):
        return [
            [
                script(self.decode(p.before + p.tokens[:i]), self.pieces[t])
                for i, t in enumerate(p.tokens)
            ]
            for p in passages
        ]


@pytest.fixture(scope="session")
def policy():
    return ScriptedPolicy


@pytest.fixture(scope="session")
def rollout():
    """Steps are given by their scores or verdicts, or by their texts, which then score 1."""

    def rollout(steps, outcome=None, *, texts=None, id="", cut_off=False, reference=None, **fields):
        texts = texts or [step if isinstance(step, str) else "x" for step in steps]
        scores = [1.0 if isinstance(step, str) else step for step in steps]
        verdicts = [one if isinstance(one, Verdict) else Verdict(one) for one in scores]
        trace = Trace("p", tuple(map(Step, texts)), id)
        [scored] = score_traces([trace], Scripted(verdicts), threshold=0.5)
        return Rollout(scored, outcome, cut_off=cut_off, reference=reference, fields=fields)

    return rollout


@pytest.fixture(scope="session")
def advantages():
    """Rounded to four places, as the worked examples are."""

    def advantages(method, group, update=0, **parts):
        credits = Method(method, **parts).assign(group, update=update)
        return [credit.advantages.round(4).tolist() for credit in credits]

    return advantages
