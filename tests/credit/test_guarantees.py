"""What the default recipe never pays for, and what every method does with awkward groups."""

import inspect
import math

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import misstep
from misstep import Abstention, MisstepError, Verdict, credit
from misstep.credit import Method, Rollout, parts
from misstep.credit.policy_rewards import with_tokens

quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)

HIDDEN = [Verdict(None, abstention=Abstention(a)) for a in ("unreadable", "timed_out", "too_long")]
PROSE = Verdict(None, abstention=Abstention.NOTHING_TO_CHECK)
steps = st.lists(st.sampled_from([1, 0, PROSE, *HIDDEN]), min_size=1, max_size=5)
groups = st.lists(st.tuples(steps, st.sampled_from([True, False, None])), min_size=1, max_size=5)
NUMERIC = ["direct", "grpo", "grpo-process", "local", "monte-carlo", "leave-one-out", "prime"]
NUMERIC += ["prime,form=code", "negative-only", "weighted-reinforce", "toolpo"]


def test_the_default_blames_a_fault_on_its_own_step(rollout, advantages):
    carried, corrected = Verdict(1, depends_on=(1,)), Verdict(0, corrected_in=1)
    group = [rollout([1, 0, carried], 0), rollout([corrected, 1], 1), rollout([1, PROSE], 1)]
    group.append(rollout([1], 1))
    expected = [[-0.75, -1.75, -0.75], [-0.75, 0.25], [0.25, 0.25], [0.25]]
    assert advantages("direct", group) == expected


@quick
@given(groups, st.lists(st.sampled_from([1, PROSE, *HIDDEN]), min_size=1), st.integers(0, 5))
def test_padding_changes_nothing_else_and_earns_nothing(rollout, advantages, group, pad, at):
    (own, outcome), rivals = group[0], [rollout(*each) for each in group[1:]]
    at = min(at, len(own))
    before, *others_before = advantages("direct", [rollout(own, outcome), *rivals])
    padded = rollout([*own[:at], *pad, *own[at:]], outcome)
    after, *others_after = advantages("direct", [padded, *rivals])
    assert others_after == others_before
    assert after[:at] + after[at + len(pad) :] == before
    [for_outcome], *_ = advantages("grpo,scale=false", [rollout([1], outcome), *rivals])
    assert max(after) <= for_outcome


@quick
@given(groups, st.sampled_from([True, False, None]))
def test_with_equal_outcomes_no_step_is_above_0(rollout, advantages, group, outcome):
    found = advantages("direct", [rollout(own, outcome) for own, _ in group])
    assert found == [[0 if step in (1, PROSE) else -1 for step in own] for own, _ in group]


@quick
@given(groups, st.sampled_from(HIDDEN))
def test_hiding_a_fault_in_an_unreadable_step_saves_nothing(rollout, advantages, group, hidden):
    hiding = [([hidden if step == 0 else step for step in own], outcome) for own, outcome in group]
    assert advantages("direct", [rollout(*each) for each in hiding]) == advantages(
        "direct", [rollout(*each) for each in group]
    )


def test_true_but_irrelevant_lines_pay_under_normalised_scores_but_not_by_default():
    plain, slip = ["14 × 6 = 84"], ["14 × 6 = 86"]
    traces = [plain, ["1 + 1 = 2", "5 × 5 = 25", *plain], slip]
    group = [Rollout(misstep.score("What is 14 × 6?", steps)) for steps in traces]

    def sums(method):
        return [one.advantages.sum() for one in method.assign(group)]

    assert sums(Method("local"))[1] > sums(Method("local"))[0]
    assert sums(Method()) == [0, 0, -1]


def test_a_response_that_was_cut_off_or_is_empty_is_blamed_for_its_outcome(rollout, advantages):
    assert advantages("direct", [rollout([1], 1, cut_off=True), rollout([1], 1)]) == [[-0.5], [0.5]]
    assert advantages("direct", [rollout([], 0), rollout([1], 1)]) == [[-0.5], [0.5]]
    assert Method().assign([]) == Method().from_rewards([]) == []


@pytest.mark.parametrize("method", ["grpo", "grpo-process", "local", "leave-one-out", "prime"])
def test_nothing_to_compare_gives_0(rollout, method):
    for group in (
        [rollout([0.9], 1)],
        [rollout([0.1], 0.1)] * 3,
        [rollout([0.1 + 0.2], 0.1 + 0.2), rollout([0.3], 0.3)],
        [rollout([None, None]), rollout([None]), rollout([])],
    ):
        found = np.concatenate([one.advantages for one in Method(method).assign(group)])
        assert np.abs(found).max() < 1e-15


@quick
@given(st.lists(st.tuples(steps | st.just([]), st.sampled_from([1, 0, None])), max_size=4))
def test_every_part_gives_a_finite_number_for_each_step(rollout, every_method, group):
    rollouts = [rollout(*each, expert_step="x", label="A", good=True) for each in group]
    for method in (one for one in every_method if not one.needs_policy):
        for (own, _), found in zip(group, method.assign(rollouts), strict=True):
            assert found.advantages.shape == (len(own) or 1,)
            assert np.isfinite(found.advantages).all()
            assert all(math.isfinite(r or 0) for r in (found.trace_reward, *found.step_rewards))


@settings(quick, max_examples=10)
@given(st.lists(st.tuples(steps | st.just([]), st.booleans(), st.booleans()), max_size=3))
def test_every_part_gives_a_finite_number_for_each_token(rollout, every_method, policy, group):
    """A response that is empty and cut off has no token at all."""
    model, fields = policy(), {"expert_step": "x", "label": "A", "good": True, "reference": "4"}
    rollouts = [with_tokens(rollout(*own, cut_off=cut, **fields), model) for *own, cut in group]
    for method in every_method:
        for one, found in zip(rollouts, method.assign(rollouts, policy=model), strict=True):
            assert found.advantages.shape == (len(one.scored.steps) or 1,)
            assert found.token_advantages.shape == one.tokens.steps.shape
            assert np.isfinite([*found.advantages, *found.token_advantages]).all()
            for step in set(one.tokens.steps):
                mean = found.token_advantages[one.tokens.steps == step].mean()
                assert mean == pytest.approx(found.advantages[step], abs=1e-5)


@pytest.fixture(scope="module")
def every_method():
    options = {"stepwiser": ",column=good", "rm-r1": ",column=label"}
    return [
        *map(Method, parts.ADVANTAGES),
        *(Method(name, rewards=["outcome", "scores"]) for name in parts.ADVANTAGES),
        *(Method("local", rewards=[name + options.get(name, "")]) for name in parts.REWARDS),
        Method("pure", gates=["variance", "accuracy"]),
        Method("prime", rewards=["outcome", "scores", "implicit"], gates=["variance"]),
    ]


numbers = st.none() | st.sampled_from([0, 1, 0.25, -3])
plain = st.tuples(st.lists(numbers, max_size=4), numbers, st.sampled_from("pqr"))


@quick
@given(st.lists(plain, min_size=1, max_size=8), st.sampled_from(NUMERIC))
def test_a_batch_of_plain_numbers_gets_what_its_groups_would(rollout, batch, name):
    method = Method(name, rewards=["outcome", "scores"])
    rows, outcomes, problems = zip(*batch, strict=True)
    found = method.from_rewards(rows, outcomes, problems=np.array(problems))
    for problem in set(problems):
        members = [i for i, one in enumerate(problems) if one == problem]
        credits = method.assign(rollout(rows[i], outcomes[i]) for i in members)
        for i, one in zip(members, credits, strict=True):
            assert found[i] == pytest.approx(one.advantages, abs=1e-9)


@pytest.mark.parametrize("size", [1e-300, 1, 1e308])
def test_z_holds_at_any_scale(size):
    found = Method("local").from_rewards([[size], [-size]])
    assert np.concatenate(found) == pytest.approx([0.5**0.5, -(0.5**0.5)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda r: Method().from_rewards([[1, math.nan]]), "finite numbers or None"),
        (lambda r: Method().from_rewards([[None, math.inf]]), "finite numbers or None"),
        (lambda r: Method().from_rewards([[1]], [math.nan]), "finite numbers or None"),
        (lambda r: Method().from_rewards([["1"]]), "finite numbers or None"),
        (lambda r: Method().from_rewards([1, 0]), "a list of rewards per trace"),
        (lambda r: Method().from_rewards([[1]], [1, 0]), "1 traces, but 2 trace rewards"),
        (lambda r: Method().from_rewards([[1]], problems="ab"), "1 traces, but 2 problems"),
        (lambda r: Method("monte-carlo").from_rewards([[1e308] * 2]), "too large"),
        (lambda r: Method("gae").from_rewards([[1]]), "give `assign` the rollouts"),
        (lambda r: r([1], math.nan, id=7), "trace 7: the outcome must be a finite number"),
        (lambda r: Method(rewards=["scores,weight=1e308"]).assign([r([9])]), "too large"),
        (lambda r: Method().assign([r([1]).scored]), "a list of Rollouts"),
        (lambda r: Method().assign([r([1])], update=-1), "a whole number from 0"),
        (lambda r: Method("pure").assign([r([-0.4])]), "-0.4 is no probability"),
        (lambda r: Method("td,values=v").assign([r([1], v=[1, 2])]), "2 items for 1 steps"),
        (lambda r: Method("td,values=v").assign([r([1], v=[math.nan])]), "'v': must be a finite"),
        (lambda r: Method("rlcr").assign([r([1], 2)]), "an outcome from 0 to 1"),
        (lambda r: Method("rlcr", rewards=["faults"]), "rlcr is a reward"),
        (lambda r: Method("l2t").assign([r([1])]), "give `assign` a `policy`"),
        (lambda r: Rollout(r([1]).scored, tokens=[1]), "must be credit.Tokens"),
        (lambda r: Method(rewards="faults"), "rewards must be a list"),
        (lambda r: Method(rewards=[]), "at least one reward"),
        (lambda r: Method(rewards=[{"weight": 2}]), "a reward needs a kind"),
        (lambda r: Method(rewards=["faults,weight=nan"]), "weight: must be a finite number"),
        (lambda r: Method(rewards=["faults,start=5,stop=5"]), "stop must be after start"),
        (lambda r: Method(gates=["variance,weight=2"]), "its options are min_std, start, stop"),
    ],
)
def test_bad_calls_are_refused(rollout, call, message):
    with pytest.raises(MisstepError, match=message):
        call(rollout)


def test_a_methods_table_builds_it_again():
    method = Method("gae,lambda=0.5", rewards=["faults,anneal=9"], gates=["rubric,items=a|b"])
    assert method.table["advantage"] == {"kind": "gae", "gamma": 1, "lambda": 0.5, "initial": 0.5}
    assert method.table["rewards"] == [{"kind": "faults", "anneal": 9}]
    assert Method(**method.table).table == method.table


def test_public_names_and_signatures_are_pinned():
    assert credit.__all__ == [
        "Credit",
        "Method",
        "Rollout",
        "Tokens",
        "token_advantages",
        "token_steps",
    ]
    for function, parameters in {
        Method: "advantage rewards gates",
        Method.assign: "self group update policy",
        Method.from_rewards: "self step_rewards trace_rewards problems",
        Rollout: "scored outcome cut_off reference fields tokens",
        credit.Credit: "advantages trace_reward step_rewards dropped_by token_advantages",
        credit.Tokens: "token_ids steps decode mask prompt",
        credit.token_steps: "token_ids steps decode mask",
        credit.token_advantages: "advantages steps",
    }.items():
        assert list(inspect.signature(function).parameters) == parameters.split()
