"""A failure anywhere inside a scorer reaches the result, and nothing else is taken for one."""

from dataclasses import dataclass

from hypothesis import given, settings, strategies as st

import misstep
from misstep import Abstention, ScorerInfo, Verdict
from misstep.core.failures import VerdictCounts
from misstep.scorers.combine.ensemble import Ensemble, EnsembleMember, Escalation
from misstep.scorers.combine.veto import Veto

FAILED = Verdict(None, abstention=Abstention.UNREADABLE, failure="rubbish")
IDLE = Verdict(None, abstention=Abstention.NOTHING_TO_CHECK)
TOO_LONG = Verdict(None, abstention=Abstention.TOO_LONG)
SOUND = st.just(IDLE) | st.floats(0, 1).map(Verdict)
WRAPPERS = {
    "veto": lambda inner, other: Veto(inner, by=other),
    "ensemble": lambda inner, other: Ensemble(
        [EnsembleMember("a", 1, other), EnsembleMember("b", 1e-3, inner)]
    ),
    "escalation": lambda inner, other: Escalation(other, inner, (0, 1)),
}


@dataclass
class Saying:
    verdict: Verdict
    info = ScorerInfo("saying")

    def score(self, traces):
        return [[self.verdict] * len(trace.steps) for trace in traces]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    SOUND | st.sampled_from([FAILED, TOO_LONG]),
    st.lists(st.tuples(st.sampled_from(sorted(WRAPPERS)), SOUND), max_size=4),
)
def test_a_step_fails_just_if_the_innermost_scorer_did(innermost, layers):
    scorer = Saying(innermost)
    for name, other in layers:
        scorer = WRAPPERS[name](scorer, Saying(other))
    result = misstep.score("p", ["s"], scorer=scorer)
    has_failed = innermost in (FAILED, TOO_LONG)
    assert result.failed_steps == (0,) * has_failed
    assert not (has_failed and result.is_clean)


def silent(*verdicts):
    halves = VerdictCounts(), VerdictCounts()  # as from two worker processes
    for number, verdict in enumerate(verdicts):
        halves[number % 2].add("it", [verdict])
    return (halves[0] + halves[1]).without_verdict()


def test_which_runs_have_no_verdict():
    assert silent(FAILED, IDLE) == silent(TOO_LONG, TOO_LONG) == "it"
    assert silent(FAILED, Verdict(0.2)) is None
    assert silent(IDLE, Verdict(None)) is silent(IDLE, TOO_LONG) is silent() is None
