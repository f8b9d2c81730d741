"""One verdict from those of several checks."""

from itertools import combinations

import pytest

import misstep
from misstep.core.scorer import Abstention, Evidence, Verdict
from misstep.scorers.checks.scorer import merged

WORST_FIRST = [
    Verdict(0.0, reason="fault"),
    Verdict(None, reason="too long", abstention=Abstention.TOO_LONG),
    Verdict(0.0, reason="corrected", corrected_in=3),
    Verdict(None, reason="unreadable", abstention=Abstention.UNREADABLE),
    Verdict(1.0, reason="held"),
    Verdict(None),
    Verdict(None, reason="nothing", abstention=Abstention.NOTHING_TO_CHECK),
]


@pytest.mark.parametrize(("worse", "better"), list(combinations(WORST_FIRST, 2)))
def test_the_worse_news_wins_in_either_order(worse, better):
    assert merged(worse, [None, better]) == merged(better, [worse, None]) == worse


@pytest.mark.parametrize("verdict", WORST_FIRST)
def test_checks_with_nothing_to_say_change_nothing(verdict):
    assert merged(verdict, [None, None]) == verdict


def test_among_equals_the_first_gives_the_reason():
    assert merged(Verdict(0.0, reason="first"), [Verdict(0.0, reason="second")]).reason == "first"


def test_all_evidence_and_causes_are_kept_with_the_worst_first():
    slip, fault = (Evidence(kind, (0, 1), "a", "b") for kind in ("arithmetic", "contradiction"))
    verdict = merged(
        Verdict(0.0, evidence=(slip,), corrected_in=5, depends_on=(2,)),
        [Verdict(0.0, evidence=(fault,), depends_on=(0, 2))],
    )
    assert verdict == Verdict(0.0, evidence=(fault, slip), depends_on=(0, 2))


def test_a_sum_that_holds_does_not_hide_a_contradiction():
    result = misstep.score("", ["A > B", "2 + 2 = 4. Also, B > A."])
    assert (result.steps[1].score, result.steps[1].evidence[0].kind) == (0, "contradiction")


def test_a_check_that_could_not_be_made_is_named_beside_one_that_held():
    verdict = merged(Verdict(1.0, reason="held"), [Verdict(None, reason="invalid schema")])
    assert verdict == Verdict(1.0, reason="held; invalid schema")
