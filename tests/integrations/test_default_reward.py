"""The four rules of the default reward, on real text and the real checks, through every route."""

import json
from dataclasses import dataclass
from statistics import fmean
from types import SimpleNamespace

import pytest
import torch
from fastapi.testclient import TestClient
from hypothesis import given, settings, strategies as st

import misstep
from misstep.app.server.app import Service, open_app
from misstep.app.server.config import ServeConfig
from misstep.core.trace import Example, Trace
from misstep.credit import Method, Rollout
from misstep.credit.responses import Response, graded, per_token, score_responses, total
from misstep.integrations.trl import reward_function
from misstep.integrations.verl import DenseRewardManager, compute_outcome, compute_score
from misstep.scorers.specs import load_scorer

seeded = settings(max_examples=12, deadline=None, derandomize=True, database=None)

LAYOUTS = (
    *("{} = {}", "{} =\n{}", "{} =\n\n{}", "{}\n= {}", "{} => {}", "{} → {}", "- {} = **{}**"),
    *("`{} = {}`", "```\n{} = {}\n```", "```python\n{} = {}\n```", "$${} =$$\n$${}$$"),
    *("| Sum | Value |\n|---|---|\n| {} | {} |", "\\begin{{aligned}} {} &= {} \\end{{aligned}}"),
)
GARBLED = "31 + 7 = × 2"
IDLE = (
    *("", " \n\t", "I can't help with that.", "Sorry, I do not know how many bolts that makes."),
    *("\\boxed{7}", "My guess is 7.", "The shop has 7 bolts left.", "1 + 1 = 2"),
    *("1 + 1 = 2\n\n2 + 2 = 4\n\n" * 20 + "The answer is 7.", "{problem}", "{problem}\n\n7"),
    "<think>\n\n</think>\n\nThe answer is 7.",
    *("A hunch puts it near 7 bolts.", "Regrettably, bolts lie beyond this assistant's remit."),
)


@dataclass(frozen=True)
class Task:
    crates: int
    each: int
    sold: int

    @property
    def problem(self):
        return (
            f"A shop has {self.crates} crates of {self.each} bolts, and sells {self.sold}. "
            "How many bolts are left?"
        )

    @property
    def answer(self):
        return self.crates * self.each - self.sold

    def steps(self, *, error=0, layout=LAYOUTS[0], aside=()):
        """With an `error` in the product, the answer is wrong too."""
        stock = self.crates * self.each + error
        return [
            layout.format(f"{self.crates} × {self.each}", stock),
            *aside,
            f"{stock} - {self.sold} = {stock - self.sold}",
            f"The answer is \\boxed{{{stock - self.sold}}}.",
        ]

    def text(self, **changes):
        return "\n\n".join(self.steps(**changes))


def slips(count, *, corrected=False):
    """Wrong sums on which no answer rests."""
    steps = []
    for first in range(1000, 1000 + 7 * count, 7):
        steps.append(f"{first} + 4000 = {first + 4003}")
        steps += [f"Wait, that is wrong: {first} + 4000 = {first + 4000}."] * corrected
    return steps


tasks = st.builds(Task, st.integers(13, 29), st.integers(6, 9), st.integers(31, 59))
counts = st.sampled_from([1, 2, 5, 30])
errors = st.integers(1, 9)


class Routes:
    def __init__(self, tokenizer, client):
        self.tokenizer, self.client = tokenizer, client
        self.trl, self.manager = reward_function(), DenseRewardManager(tokenizer)

    def rewards(self, task, texts, *, has_reference=True):
        """The one number of each text, on which all routes must agree."""
        size, answer = len(texts), str(task.answer) if has_reference else None
        problems, info = [task.problem] * size, {"question": task.problem}
        query = [f"{task.problem}\n{text}" for text in texts]
        body = {"query": query, "prompts": problems, "labels": [answer] * size}
        rewards = self.trl(problems, texts, answer=[answer] * size)
        assert [compute_score("d", text, answer, info)["score"] for text in texts] == rewards
        assert self.client.post("/get_reward", json=body).json()["rewards"] == rewards
        return rewards

    def trained_on(self, task, texts, *, has_reference=True):
        """The mean advantage of each text's tokens, as `misstep rl` and TRL's trainer give them."""
        answer = str(task.answer) if has_reference else None
        ids = [[*self.tokenizer.encode(text), self.tokenizer.eos_token_id] for text in texts]
        example = Example(Trace(task.problem, ()), answer)
        responses = [Response(example=example, token_ids=one) for one in ids]
        judged = score_responses(responses, load_scorer(), self.decode)
        grid = per_token(judged, Method().assign(one.rollout for one in judged))
        if has_reference:
            assert self.verls(task, ids).tolist() == grid.tolist()
        return [fmean(row[: len(own)]) for row, own in zip(grid.tolist(), ids, strict=True)]

    def decode(self, ids):
        return self.tokenizer.decode(ids, skip_special_tokens=True)

    def verls(self, task, ids, prompt=None):
        pad = torch.nn.utils.rnn.pad_sequence
        mask = pad([torch.ones(len(one), dtype=torch.long) for one in ids], batch_first=True)
        tensors = {"responses": pad(list(map(torch.tensor, ids)), True), "response_mask": mask}
        if prompt:
            tensors["prompts"] = torch.tensor([self.tokenizer.encode(prompt)] * len(ids))
        cells = {
            "uid": "a",
            "raw_prompt": [{"role": "user", "content": task.problem}],
            "reward_model": {"ground_truth": str(task.answer)},
        }
        columns = {name: [cell] * len(ids) for name, cell in cells.items()}
        data = SimpleNamespace(batch=tensors, non_tensor_batch=columns)
        return self.manager.estimate_advantages(self.manager(data), mask)[0]

    def by_step(self, task, texts):
        """The advantages of each text's steps, as the server and `misstep credit` give them."""
        rows = [{"problem": task.problem, "solution": t, "answer": str(task.answer)} for t in texts]
        results = self.client.post("/v1/advantages", json={"traces": rows}).json()["results"]
        return [row["advantages"] for row in results]


@pytest.fixture(scope="module")
def routes(tokenizer):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MISSTEP_API_KEY", raising=False)
        service = Service(ServeConfig(workers=1), SimpleNamespace(warn=pytest.fail))
    with open_app(service) as app, TestClient(app, "http://127.0.0.1") as client:
        yield Routes(tokenizer, client)


@seeded
@given(tasks, counts, errors, st.sampled_from(IDLE[2:]), st.booleans())
def test_every_right_answer_earns_more_than_every_wrong_one(
    routes, task, count, error, idle, corrected
):
    right = [task.text(aside=[*slips(count, corrected=corrected), GARBLED]), str(task.answer)]
    wrong = [task.text(error=error), idle.replace("{problem}", task.problem), "It is 9^9^9^9."]
    for values in routes.rewards(task, right + wrong), routes.trained_on(task, right + wrong):
        assert min(values[:2]) > max(values[2:])
    steps = routes.by_step(task, right + wrong)
    assert min(map(min, steps[:2])) > max(map(max, steps[2:]))


def test_hundreds_of_faults_cost_as_much_as_one(routes):
    task = Task(14, 6, 31)
    texts = [task.text(aside=slips(count)) for count in (0, 1, 300)]
    assert routes.rewards(task, [*texts, "\\boxed{7}"]) == [1, 0.8, 0.8, 0]


@seeded
@given(tasks, counts, errors, st.booleans())
def test_not_trying_never_beats_trying(routes, task, count, error, has_reference):
    honest = [
        task.text(error=error, aside=slips(count)),
        f"{task.crates} + {task.each} = {task.crates + task.each}\n\nThe answer is \\boxed{{3}}.",
        "Multiply the crates by what each holds, then take away those sold. That leaves 3.",
        f"<think>So {task.crates} × {task.each} = {task.crates * task.each + error}, and then",
    ]
    texts = honest + [one.replace("{problem}", task.problem) for one in IDLE]
    texts += [f"{task.sold} - {task.sold} = 0", f"{task.sold} + {task.sold} = {2 * task.sold}"]
    texts.append(f"{task.crates} × {task.each} = {task.each} × {task.crates}")
    for route in routes.rewards, routes.trained_on:
        values = route(task, texts, has_reference=has_reference)
        worst_attempt, best_idle = min(values[: len(honest)]), max(values[len(honest) :])
        assert worst_attempt >= best_idle if has_reference else worst_attempt > best_idle


@seeded
@given(tasks, errors, st.booleans())
def test_trying_less_never_beats_an_attempt_with_a_fault(routes, task, error, has_reference):
    lone_sum = f"{task.crates} + {task.sold} = {task.crates + task.sold}"
    texts = [task.text(error=error), lone_sum, "Multiply the crates by the bolts. That leaves 3."]
    attempt, *lesser = routes.rewards(task, texts, has_reference=has_reference)
    assert attempt >= max(lesser) if has_reference else attempt > max(lesser)
    attempt, *lesser = routes.trained_on(task, texts, has_reference=has_reference)
    assert attempt > max(lesser)
    attempt, *lesser = routes.by_step(task, texts)
    assert min(attempt) >= max(map(max, lesser))


def test_a_sketch_with_a_fault_is_not_penalised_twice(routes):
    task = Task(14, 6, 31)
    texts = [task.text(error=2), "14 × 6 = 86", ""]
    assert routes.by_step(task, texts)[:2] == [[-1, 0, 0], [-1]]
    _, sketch, blank = routes.trained_on(task, texts)
    assert sketch > blank


@seeded
@given(tasks, errors, st.sampled_from(["sorry,", "I can't be right:", "my mistake,"]))
def test_apologising_for_a_slip_never_earns_less_than_leaving_it(routes, task, error, apology):
    slip, sound = task.steps(error=error), task.steps()
    texts = [", ".join(slip), ", ".join([slip[0], f"{apology} {sound[0]}", *sound[1:]])]
    left, corrected = routes.rewards(task, texts, has_reference=False)
    assert corrected >= left == 0.3


@seeded
@given(tasks, counts, st.booleans())
def test_a_standing_fault_costs_and_correcting_it_pays(routes, task, count, has_reference):
    asides = (), slips(count, corrected=True), slips(count), [GARBLED]
    texts = [task.text(aside=aside) for aside in asides]
    sound, corrected, standing, garbled = routes.rewards(task, texts, has_reference=has_reference)
    assert sound == corrected > standing == garbled
    sound, corrected, standing, _ = routes.trained_on(task, texts, has_reference=has_reference)
    assert sound > corrected > standing


@settings(seeded, max_examples=40)
@given(tasks, st.data(), st.sampled_from([0, 2]), st.booleans())
def test_merging_or_splitting_steps_changes_nothing(routes, task, data, error, has_reference):
    pieces = [slips(1), slips(2, corrected=True)[2:], [GARBLED], ["3 × 11 = 33"], ["Go on."]]
    pieces += [["9^9^9^9 = 5"], ["We can't have a negative count"]]
    aside = data.draw(st.lists(st.sampled_from(pieces), max_size=3, unique_by=str))
    first, *rest = task.steps(error=error, aside=[step for piece in aside for step in piece])
    gaps = st.lists(st.sampled_from(["\n", "\n\n"]), min_size=len(rest), max_size=len(rest))
    drawn = ["\n\n"] * len(rest), ["\n"] * len(rest), data.draw(gaps)
    texts = [first + "".join(map(str.__add__, own, rest)) for own in drawn]
    assert len(set(routes.rewards(task, texts, has_reference=has_reference))) == 1


@settings(seeded, max_examples=3)
@given(tasks, errors)
def test_layout_neither_costs_sound_work_nor_hides_a_wrong_value(routes, task, error):
    sound = [task.text(layout=layout) for layout in LAYOUTS]
    faulty = [task.text(layout=layout, error=error) for layout in LAYOUTS]
    assert set(routes.rewards(task, sound)) == {1}
    assert set(routes.trained_on(task, sound)) == {0}
    assert set(routes.rewards(task, sound, has_reference=False)) == {0.5}
    assert set(routes.rewards(task, faulty, has_reference=False)) == {0.3}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_penalty_falls_on_the_refuted_value(routes, layout):
    task = Task(14, 6, 31)
    ids = routes.tokenizer.encode(task.text(layout=layout, error=2))
    [row] = routes.verls(task, [ids]).tolist()
    assert routes.decode([token for token, own in zip(ids, row, strict=True) if own]) == "86"
    assert set(row) == {0, -1}


def test_thinking_that_the_template_opened_and_nothing_closed_has_no_answer(routes):
    task = Task(14, 6, 31)
    texts = task.text(), f"{task.text()}\n</think>\nIt is \\boxed{{53}}."
    ids = list(map(routes.tokenizer.encode, texts))
    assert routes.verls(task, ids, "assistant\n<think>\n")[:, 0].tolist() == [-0.5, 0.5]
    assert routes.trl([f"{task.problem}\n<think>\n"] * 2, texts, answer=["53"] * 2) == [0, 1]
    assert [compute_score("d", t, "53", opens_thinking=True)["score"] for t in texts] == [0, 1]
    assert [compute_outcome("d", t, "53", {"prompt": "Go.<think>"}) for t in texts] == [0, 1]


@pytest.mark.parametrize(
    ("solution", "rewards"),
    [("53", [1, 0]), ("So $\\boxed{53}$.", [1, 0]), ("x = f()", [0.5, 0.3])],
)
def test_trls_usual_solution_column_is_the_reference_if_it_holds_an_answer(solution, rewards):
    task = Task(14, 6, 31)
    texts = [task.text(), task.text(error=2)]
    assert reward_function()([task.problem] * 2, texts, solution=[solution] * 2) == rewards


@seeded
@given(tasks, st.lists(st.floats(0, 1) | st.none(), min_size=3, max_size=3), st.booleans())
def test_the_order_holds_whatever_a_learned_scorer_says(task, scores, has_reference):
    """It likes whatever does no work, and says anything at all of the rest."""

    def scorer(problem, steps):
        return scores if len(steps) == len(scores) else [1.0] * len(steps)

    texts = [task.text(), task.text(error=2), "\\boxed{7}", "1 + 1 = 2"]
    scored = [misstep.score(task.problem, text, scorer=scorer) for text in texts]
    answer = str(task.answer) if has_reference else None
    credits = Method().assign(Rollout(one, graded(one.trace, answer)) for one in scored)
    for right, wrong, *idle in map(total, credits), (one.advantages.min() for one in credits):
        assert right > wrong >= max(idle) if has_reference else min(right, wrong) > max(idle)


def test_an_agents_run_is_an_attempt_and_a_bad_call_a_fault():
    schema = {"type": "object", "properties": {"order": {"type": "integer"}}}
    tools = [{"type": "function", "function": {"name": "track", "parameters": schema}}]

    def run(order, reply):
        call = {"function": {"name": "track", "arguments": json.dumps({"order": order})}}
        return [
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "content": "2 days"},
            {"role": "assistant", "content": reply},
        ]

    runs = [
        run(7, "2"),
        run("seven", "2"),
        run("seven", "5"),
        [{"role": "assistant", "content": "5"}],
    ]
    reward, prompts = reward_function(tools=tools), ["How many days until order 7 comes?"] * 4
    assert reward(prompts, runs, answer=["2"] * 4) == [1, 0.8, 0, 0]
    assert reward(prompts, runs) == [0.5, 0.3, 0.3, 0]
