"""The methods that ask the policy or tell tokens apart, on a scripted policy and worked numbers."""

import math
import pickle
from collections import Counter
from dataclasses import replace

import pytest

from misstep import MisstepError, Verdict
from misstep.credit import Method, Tokens
from misstep.credit.group import Group, text_of
from misstep.credit.policy_advantages import _truncated_mean, episode_rewards
from misstep.credit.roles import count_grams, gram_entropy
from misstep.credit.signals import Rewards, Signal


def near(expected):
    return pytest.approx(expected, abs=1e-4)


def sampled(rollout, model, *, padding=0, mask=None, prompt=None):
    """With its text's tokens and no end of turn."""
    ids = model.encode(text_of(rollout))
    mask = [*(mask or [1] * len(ids)), *[0] * padding]
    steps, padded = rollout.scored.steps, ids + (0,) * padding
    return replace(rollout, tokens=Tokens(padded, steps, model.decode, mask=mask, prompt=prompt))


def by_token(credits):
    return [near(one.token_advantages.tolist()) for one in credits]


def test_hindsight_redraws_a_step(rollout, policy):
    asked = Counter()

    def writes(before, draw):
        asked[before] += 1
        wins = {"p|": 5, "p|Slip\n\n": 1, "p|Good\n\n": 6}[before]
        return (
            "#### 4" if asked[before] <= wins else "#### 4\n…" if asked[before] == 8 else "#### 5"
        )

    group = [rollout(["Slip", "#### 5"], reference="4"), rollout(["Good", "#### 4"], reference="4")]
    model = policy(writes=writes)
    credits = Method("hindsight").assign(group, policy=model)
    assert [one.advantages.tolist() for one in credits] == [[-0.5, -0.125], [0.125, 0.25]]
    assert set(asked.values()) == {8}  # the shared beginning is rolled out once
    assert len({draw.seed for draw in model.draws}) == 24


def test_hindsight_drops_a_step_and_keeps_those_after_it(rollout, policy):
    model = policy(writes=lambda before, draw: "#### 4" if "Key" in before else "#### 5")
    group = [rollout(["Idle", "Key", "Idle too", "#### 5"], reference="4")]
    [credit] = Method("hindsight,without=drop,n=2").assign(group, policy=model)
    assert credit.advantages.tolist() == [0, 1, 0, -1]
    assert "p|Idle\n\nIdle too\n\n" in {model.decode(draw.before) for draw in model.draws}


def test_information_gain_with_the_fisher_penalty(rollout, policy):
    def chances(before, token):
        assert (token, before.endswith("So the answer is")) == (" 4", True)
        return (0.5 if "One" in before else 0.2), 0.1

    # g = [1, 2] and Δθ = [0.1, −0.2], over the two tokens of the first step
    slopes = {"One": 1 * 0.1, "\n\n": 2 * -0.2}
    model = policy(chances=chances, slope=lambda before, token: slopes.get(token, 0))
    group = [rollout(["One", "Two"], 1, reference="4")]
    [credit] = Method(rewards=["information-gain"]).assign(group, policy=model)
    assert credit.step_rewards == near((0.246, 0))
    rewards = Rewards(Signal.of([1]), Signal.of(credit.step_rewards))
    assert episode_rewards(Group([2]), rewards, 0.8) == near([0.6968, 0.5])
    [credit] = Method(rewards=["information-gain,beta=0"]).assign(group, policy=model)
    assert credit.step_rewards == near((0.3, 0))


def test_l2t_shares_a_steps_reward_by_surprisal(rollout, policy):
    surprisals = {"a": 1, " b": 3, " c": 1e-9}
    model = policy(chances=lambda before, token: (math.exp(-surprisals[token]), 0.1))
    texts = [("a b", 1), ("a b b", 0)]
    group = [sampled(rollout([text], outcome), model) for text, outcome in texts]
    credits = Method("l2t", rewards=["outcome"]).assign(group, policy=model)
    # Shares of 1/4 and 3/4 have the mean 1/2. A trace that earned 0 has no shares to tell apart.
    assert by_token(credits) == [[0.3536, 1.0607], [-0.7071] * 3]
    group[0] = sampled(rollout(["a" + " c" * 19], 1), model)
    credits = Method("l2t,limit=2", rewards=["outcome"]).assign(group, policy=model)
    assert credits[0].token_advantages[:2] == near([1.4142, 0])
    assert _truncated_mean(Signal.of([-90, 900, *[1] * 38]).values) == 1


def test_confidence_on_the_answers_span(rollout, policy):
    margins = {" 8": (0.98, 0.01), " dozen": (0.95, 0.02), " 7": (0.6, 0.3), " 6": (0.1, 0.3)}

    def writes(before, draw):
        assert (before.endswith("\n\nSo the answer is"), draw.temperature) == (True, 0)
        return {"A": " 8 dozen.\nx y z w", "B": " 7.", "C": " 9.", "D": " 6"}[before[2]]

    def chances(before, token):
        return margins[token] if before.endswith(("got", "got 8")) else (0.2, 0.2)

    texts = ["A 8\nx y z w got 8 dozen.", "B 7 got 7", "C has none.", "D got 6"]
    model = policy(writes=writes, chances=chances)
    credits = Method("confidence").assign([rollout([text]) for text in texts], policy=model)
    assert [one.trace_reward for one in credits] == near([0.95, 0.3, 0, 0])


def test_r3(rollout, policy):
    read = []

    def chances(before, token):
        read.append(before)
        return math.exp(-0.1 if token == " a" else -0.2 if "Good" in before else -2.2), 0.01

    model = policy(chances=chances)
    traces = [["Good", "a b"], ["<think>Poor", "still</think>Good"]]
    group = [rollout(steps, reference="a b") for steps in traces]
    credits = Method("r3").assign(group, policy=model)
    assert [one.trace_reward for one in credits] == near([-0.2828, -3.1113])
    chains = ["p|Good", "p|<think>Poor\n\nstill</think>"]
    assert read[::2] == [f"{chain}\n\nSo the answer is" for chain in chains]
    assert Method("r3").assign(group[:1], policy=model)[0].trace_reward == 0
    with pytest.raises(MisstepError, match="trace 2: its reference differs"):
        Method("r3").assign([group[0], rollout(["x"], reference="c", id=2)], policy=model)


def distilling(before, token):
    teacher = "Hint: Carry the one.|" in before
    return math.exp({"a": (-1.5, -0.5), " b": (-1, -3)}[token][teacher]), 0.01


def test_votes_and_directive_feedback(rollout, policy):
    model, hints = policy(chances=distilling), ["Add them up.", "Carry the one.", None]
    group = [
        sampled(rollout(["a b"], votes=[-1, -1, 1], hints=hints), model, padding=1),
        sampled(rollout(["a b"], votes="[1, -1, 0]", hints="Too short."), model),
        sampled(rollout(["a b"], votes=1, hints=""), model),
        sampled(rollout(["a b"], votes=None, hints=None), model),
    ]
    method = Method("openclaw", rewards=["vote,column=votes", "directive,column=hints"])
    credits = method.assign(group, policy=model)
    assert by_token(credits) == [[0, -3, 0], [0, 0], [1, 1], [0, 0]]
    assert [one.trace_reward for one in credits] == [-1, 0, 1, None]
    assert [one.step_rewards for one in credits[:2]] == [near((-1,)), (None,)]
    assert credits[0].advantages == near([-1.5])


def test_the_policy_judges_what_came_next(rollout, policy):
    replies = iter([" bad\nHint: Carry the one.", " Bad.\nHint: none", " perhaps good"])
    model = policy(chances=distilling, writes=lambda before, draw: next(replies))
    group = [sampled(rollout(["a b"], next=said), model) for said in ("No.\nVerdict: good", None)]
    method = Method("openclaw", rewards=["vote,feedback=next", "directive,feedback=next"])
    assert by_token(method.assign(group, policy=model)) == [[0, -3], [0, 0]]
    assert "\n> No.\n> Verdict: good\n" in model.decode(model.draws[0].before)
    assert (Method("vote,feedback=next").needs_policy, Method("vote").needs_policy) == (True, False)


def test_verdicts_stand_in_for_feedback(rollout, policy):
    model, fault = policy(chances=distilling), Verdict(0, reason="Carry the one.")
    cases = [(fault, 1), (1, 1), (1, 0), (1, None)]
    group = [sampled(rollout([one], outcome, texts=["a b"]), model) for one, outcome in cases]
    credits = Method("openclaw").assign(group, policy=model)
    assert by_token(credits) == [[0, -3], [1, 1], [-1, -1], [0, 0]]


def test_implicit_rewards_add_up_within_steps(rollout, policy):
    ratios = {"a": 2, "\n\n": -1, "b": -3, " c": 6}
    model = policy(ratio=lambda before, token: ratios[token])
    group = [sampled(rollout(["a", "b c"], 1), model)]
    [credit] = Method(rewards=["implicit"]).assign(group, policy=model)
    assert credit.token_advantages == near([0.1, -0.05, -0.15, 0.3])
    assert credit.step_rewards == near((0.05, 0.15))
    [credit] = Method("monte-carlo", rewards=["implicit"]).assign(group, policy=model)
    assert credit.token_advantages == near([0.2, 0.2, 0.15, 0.15])


def test_prime_by_token_leaves_out_what_the_policy_did_not_write(rollout, policy):
    ratios = {"a": 0.2, " b": 0.4, "c": -0.1, " tool": 99, " d": -0.3}
    model = policy(ratio=lambda before, token: ratios[token])
    group = [
        sampled(rollout(["a b"], 1), model, padding=2),
        sampled(rollout(["c tool d"], 0), model, mask=[1, 0, 1]),
    ]
    rewards = ["outcome", "implicit,beta=1"]
    credits = Method("prime", rewards=rewards).assign(group, policy=model)
    assert by_token(credits) == [[2, 1.6, 0, 0], [-2, 0, -1.6]]
    assert model.lessons == [(["a b", "c tool d"], [True, False], [[1, 1], [1, 0, 1]])]
    credits = Method("prime,form=code", rewards=rewards).assign(group, policy=model)
    assert by_token(credits) == [[2, 1.7, 0, 0], [-2, 0, -1.7]]
    # A step's own reward counts once: here 1 on each last token, which is 1/2 more in each mean.
    credits = Method("prime", rewards=[*rewards, "scores"]).assign(group, policy=model)
    assert by_token(credits) == [[2, 2.1, 0, 0], [-2, 0, -1.1]]


def test_gates_keep_rollouts_from_the_reward_model_too(rollout, policy):
    model = policy()
    method = Method("prime", rewards=["outcome", "implicit"], gates=["accuracy"])
    credits = method.assign([rollout(["a"], 1), rollout(["b"], 1)], policy=model)
    assert (by_token(credits), model.lessons) == ([[0, 0], [0, 0]], [])
    parts = [Verdict(1, parts={"neat": met}) for met in (0, 1, 1)]
    group = [rollout([one], i % 2, texts=[f"t{i}"]) for i, one in enumerate(parts)]
    method = Method("prime", rewards=["outcome", "implicit"], gates=["rubric"])
    credits = method.assign(group, policy=model)
    assert model.lessons[0][:2] == (["t1", "t2"], [True, False])
    alone = [one.token_advantages.tolist() for one in method.assign(group[1:], policy=model)]
    assert by_token(credits) == [[0, 0], *alone]


def test_hicra_marks_only_planning_tokens(rollout, policy):
    model = policy()
    group = [sampled(rollout(["Plan x PLAN"], outcome), model) for outcome in (1, -1, 0)]
    credits = Method("hicra,grams=plan").assign(group)
    assert by_token(credits)[:2] == [[1.2, 1, 1.2], [-0.8, -1, -0.8]]
    group = [sampled(rollout(["But wait we need tons"], outcome), model) for outcome in (1, -1, 0)]
    credits = Method("hicra,grams=but wait|wait we|need to").assign(group)
    assert by_token(credits)[0] == [1.2, 1.2, 1.2, 1, 1]


def test_gram_entropy():
    counts = count_grams(["We need to add. But wait, we need to carry.", "Let’s check."])
    assert sorted(counts.values()) == [1, 1, 2]
    assert gram_entropy(counts) == near(1.0397)
    assert gram_entropy(count_grams(["No plan."])) is None


def test_toolpo_masks_only_the_calls(rollout, policy):
    model, lengths = policy(), {"direct_length": 1000, "folded_length": 600}
    call = "so<tool_call>f</tool_call>ok"
    group = [
        sampled(rollout([call, "<tool_call>g"], 0, **lengths), model),
        sampled(rollout(["Think", call], 1), model),
    ]
    assert by_token(Method("toolpo").assign(group)) == [
        [-0.5, *[0.125] * 8, -0.5, -0.5, *[0.125] * 4],
        [0.5, 0.5, 0.5, *[-0.125] * 8, 0.5],
    ]
    # A call with no tag to say where it is has its whole step.
    group = [sampled(rollout(["a", "b c"], 0, calls=[None, right]), model) for right in (1, 0)]
    credits = Method("toolpo", rewards=["tool-calls,column=calls"]).assign(group)
    assert by_token(credits)[0] == [0, 0, 0.5, 0.5]


def test_a_rollouts_own_prompt_is_what_the_policy_reads(rollout, policy):
    model = policy(ratio=lambda before, token: before.startswith("As sampled:"))
    group = [sampled(rollout(["a"], 1), model, prompt=model.encode("As sampled:"))]
    group = pickle.loads(pickle.dumps(group))  # as a trainer does between processes
    assert Method(rewards=["implicit"]).assign(group, policy=model)[0].step_rewards == (0.05,)


@pytest.mark.parametrize(
    ("rewards", "message"),
    [
        ("hindsight", "trace 7: this reward needs a reference answer"),
        ("information-gain", "trace 7: this reward needs a reference answer"),
        ("implicit", "trace 7: the implicit reward model learns from outcomes"),
        ("vote,column=votes", "trace 7: column 'votes'"),
        ("vote,column=votes,feedback=next", "not both"),
        ("directive,feedback=next", "it has no column 'next'"),
    ],
)
def test_what_is_missing_is_named(rollout, policy, rewards, message):
    with pytest.raises(MisstepError, match=message):
        Method(rewards=[rewards]).assign([rollout(["a"], id=7, votes=[2])], policy=policy())
