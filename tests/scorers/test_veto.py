import pytest

import misstep
from misstep import Abstention, Evidence, Meaning, ScorerInfo, Verdict
from misstep.core.errors import UsageError
from misstep.scorers.combine.veto import Veto
from misstep.scorers.function import FunctionScorer

EVIDENCE = (Evidence("arithmetic", (0, 1), "84", "86"),)
FAULT = Verdict(0.0, reason="14 × 6 is 84, not 86", evidence=EVIDENCE)
TOO_LONG = Verdict(None, abstention=Abstention.TOO_LONG)


def scripted(name, results, **declared):
    return FunctionScorer(lambda problem, steps: results, ScorerInfo(name, **declared))


def vetoed(learned, checks, **declared):
    veto = Veto(scripted("prm", learned, **declared), by=scripted("checks", checks))
    return misstep.score("p", ["step"] * len(checks), scorer=veto)


@pytest.mark.parametrize("learned", [0.99, 0.3, None])
def test_a_fault_overrides_and_keeps_its_reason(learned):
    [step] = vetoed([learned], [FAULT]).steps
    assert (step.score, step.status, step.reason) == (0.0, "fault", FAULT.reason)
    assert step.evidence == EVIDENCE
    assert step.parts == {"prm": learned, "checks": 0.0}


def test_a_claim_that_held_neither_raises_nor_supplies_a_score():
    scored = vetoed([0.2, None, 0.7], [1.0, 1.0, None])
    assert [step.score for step in scored.steps] == [0.2, None, 0.7]
    assert scored.first_error == 0


def test_marks_carry_over():
    slip, uses_it = Verdict(0.0, corrected_in=2), Verdict(1.0, depends_on=(0,))
    scored = vetoed([0.1, 0.8, 0.9], [slip, uses_it, 1.0])
    assert [step.status for step in scored.steps] == ["corrected", "dependent", "ok"]
    assert (scored.first_error, scored.first_uncorrected_error, scored.score) == (0, None, 0.8)


def test_a_step_too_long_to_check_does_not_pay():
    assert vetoed([0.9, 0.9], [1.0, TOO_LONG]).score is None
    assert vetoed([0.9, 0.1], [1.0, TOO_LONG]).first_error == 1
    assert vetoed([TOO_LONG, 0.9], [Verdict(0.0, corrected_in=1), 1.0]).score is None


def test_a_fault_gets_the_lowest_score_of_the_learned_range():
    assert vetoed([4.0], [FAULT], range=(-5, 5)).score == -5


def test_meanings_do_not_mix():
    with pytest.raises(UsageError, match="cannot mix meanings"):
        vetoed([0.5], [1.0], meaning=Meaning.VALUE)


def test_the_order_of_scorers_does_not_matter():
    def trusting(problem, steps):
        return [0.9] * len(steps)

    steps = ["2 + 2 = 4", "14 × 6 = 86"]
    first = misstep.score("p", steps, scorer=["checks", trusting])
    assert first == misstep.score("p", steps, scorer=[trusting, "checks"])
    assert [step.score for step in first.steps] == [0.9, 0.0]
