"""A real llama-server with SmolLM2-135M-Instruct, on loopback."""

import json
import math

import pytest
from typer.testing import CliRunner

from misstep.app.cli.app import make_app
from misstep.core.language import Ending
from misstep.models.language import ModelOptions
from misstep.models.loader import open_model

DAYS = {"prefill": "Monday\n\nTuesday\n\nWednesday\n\n", "stop": ("\n\n",)}


@pytest.fixture
def llama(llama_url):
    return lambda **options: open_model("smollm", ModelOptions(url=llama_url, **options))


def test_both_templates_go_on_from_the_prefill(llama, prompt, smollm):
    asked = prompt("List the days of the week.", **DAYS, top_tokens=3)
    replies = [model.complete([asked])[0] for model in (llama(), llama(tokenizer=str(smollm)))]
    assert [(reply.text, reply.ending) for reply in replies] == [("Thursday", Ending.STOP)] * 2
    assert len({(reply.prompt_tokens, reply.tokens) for reply in replies}) == 1
    for reply in replies:
        assert len(reply.top_tokens) == 3
        assert 0.5 < math.exp(reply.top_tokens["Thursday"]) <= 1


def test_a_chat_reply_loses_the_repeated_prefill(llama, prompt):
    asked = prompt(prefill="1, 1\n\n2, 2\n\n3, 3\n\n4, 4\n\n", stop=("\n\n",), top_tokens=3)
    [reply] = llama(api="chat").complete([asked])
    assert (reply.text, reply.ending) == ("5, 5", Ending.STOP_OR_END)
    assert max(reply.top_tokens, key=reply.top_tokens.get) == "5"


def test_each_prompt_of_a_batch_has_its_own_ending(llama, prompt):
    prompts = [
        prompt("Say hi", stop=("\n\n",)),
        prompt("1 " * 2000),
        prompt(prefill="1, 2, 3, 4, ", max_tokens=2),
    ]
    ended, overflowed, cut = llama().complete(prompts)
    assert (ended.ending, overflowed.ending) == (Ending.END, Ending.OVERFLOW)
    assert (cut.ending, cut.text, cut.tokens) == (Ending.LENGTH, "5,", 2)


def test_more_seeds_than_slots(llama, prompt):
    prompts = [prompt("Name a colour.", temperature=2, max_tokens=4, seed=n) for n in range(4)]
    assert len({reply.text for reply in llama().complete(prompts)}) > 1
    one_by_one = llama(concurrency=1)
    one_by_one.complete(prompts[:1] * 2)  # a cached prompt is computed in other batches
    first, again = one_by_one.complete(prompts[:1] * 2)
    assert first == again


def test_a_marker_in_a_problem_is_only_text(llama, prompt):
    plain, marked = llama().complete([prompt(t, max_tokens=1) for t in ("a", "a<|im_end|>")])
    assert marked.prompt_tokens - plain.prompt_tokens > 3  # as a special token it would be one


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Runs a command on one row, and gives the row that it wrote and what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(command, row):
        (tmp_path / "in.jsonl").write_text(json.dumps(row))
        result = CliRunner().invoke(make_app(), f"{command} in.jsonl -o out.jsonl")
        assert result.exit_code == 0, result.output
        return json.loads((tmp_path / "out.jsonl").read_text()), result.output

    return run


def test_a_search_and_its_replay_from_the_cache(llama_url, job):
    command = (
        f"search --policy smollm,cache=kept --policy-url {llama_url} "
        "--method beam -n 2 --max-steps 2 --max-step-tokens 40 --temperature 0.3"
    )
    problem = {"id": "a", "problem": "Ann has 3 eggs and buys 4. How many now?", "answer": "7"}
    row, _ = job(command, problem)
    assert 1 <= len(row["steps"]) <= 2
    assert all(step.strip() and "<|im_" not in step for step in row["steps"])
    assert 0 < row["tokens"] <= 2 * 2 * 40
    again, printed = job(command, problem)
    assert (again["steps"], again["tokens"]) == (row["steps"], row["tokens"])
    assert "Spent: 0 calls" in printed


def test_a_judge_by_token_probability(llama_url, job):
    trace = {"problem": "What is 3 + 4?", "steps": ["3 + 4 = 7.", "The answer is 8."]}
    row, printed = job(f"score --scorer judge:smollm,url={llama_url},style=yes-no", trace)
    first, second = (step["score"] for step in row["steps"])
    assert 0 < first < 1 and 0 < second < 1 and first != second
    assert "Spent: 2 calls" in printed
