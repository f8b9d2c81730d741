"""Policies and judges that think, under their real chat templates."""

import json
import re

import pytest

from misstep.core.language import Prompt
from misstep.core.trace import Message
from misstep.models.language import ModelOptions
from misstep.models.local import open_local

THINKING = "Nine sevens might be \\boxed{56}.\n\nNo, that was eight sevens."
REPLY = "9 × 7 = 63\n\nSo it is \\boxed{63}."
ROW = {"id": "a", "problem": "What is 9 × 7?", "answer": "63"}


@pytest.fixture
def serve(language_server, family):
    """vLLM, with a model that goes on only from exactly what it would have written."""

    def tokenize(body):
        return {"tokens": list((body.get("prompt") or family.render(body["messages"])).encode())}

    def start(written, reason="stop"):
        chat_end = family.render([{"role": "user", "content": "¦"}]).partition("¦")[2]

        def reply(body):
            prefill = body.get("prompt", chat_end).partition(chat_end)[2]
            assert written.startswith(prefill) or prefill.rstrip() == written
            text, stop = written[len(prefill) :], next(iter(body.get("stop", ())), None)
            for token in family.special if body.get("skip_special_tokens", True) else ():
                text = text.replace(token, "")
            if stop and stop in text:
                return {"content": text, "stop_reason": stop}
            return {"content": text, "stop_reason": None, "finish_reason": reason}

        language_server.reply = reply
        language_server.routes |= {
            "/v1/models": lambda _: {"data": [{"id": "m", "owned_by": "vllm"}]},
            "/v1/completions": language_server.complete,
            "/tokenize": tokenize,
            "/detokenize": lambda body: {"prompt": bytes(body["tokens"]).decode()},
        }
        return f"m,url={language_server.url}"

    return start


@pytest.fixture
def run(misstep, tmp_path):
    def command(name, row, *flags, **expected):
        (tmp_path / "in.jsonl").write_text(json.dumps(row))
        out = tmp_path / f"{name}.jsonl"
        misstep([name, str(tmp_path / "in.jsonl"), "-o", str(out), *flags], **expected)
        return json.loads(out.read_text())

    return command


@pytest.mark.parametrize("method", ["beam", "best-of-n"])
def test_a_draft_does_not_end_a_search(serve, family, run, method):
    policy = serve(family.writes(THINKING, REPLY))
    row = run("search", ROW, "--policy", policy, "--method", method, "-n", "2")
    assert (row["answer"], row["correct"], row["finished"]) == ("63", True, True)


@pytest.mark.parametrize("reason", ["stop", "length"])
def test_a_search_that_never_leaves_the_thinking_has_no_answer(serve, family, run, reason):
    policy = serve(family.writes("It is \\boxed{63}.", None), reason)
    row = run("search", ROW, "--policy", policy, "--method", "best-of-n", "-n", "2")
    assert (row["answer"], row["correct"]) == (None, False)
    assert run("score", row, "--answer-column", "reference_answer")["correct"] is False


def test_a_judges_musing_is_not_its_verdict(serve, family, run):
    judge = serve(family.writes("Looks fine. Score: 1.0", "Score: 0.0"))
    row = run("score", ROW | {"steps": ["9 × 7 = 56"]}, "--scorer", f"judge:{judge},style=rating")
    assert [step["score"] for step in row["steps"]] == [0.0]


def test_a_local_model_shows_its_thinking_and_takes_it_back(family, tokenizer, model, tmp_path):
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "m")
    local = open_local("m", ModelOptions(device="cpu", dtype="float32"), tmp_path)[0]
    written = family.writes("Hm.", "Yes.")
    ids = tokenizer.encode(written, add_special_tokens=False)
    script = iter([*ids, tokenizer.eos_token_id])

    def favour(module, arguments, logits):
        logits[..., next(script)] += 1000

    local._loaded().model.get_output_embeddings().register_forward_hook(favour)
    turns = (Message("user", "Is it?"),)
    [said] = local.complete([Prompt(messages=turns, max_tokens=99)])
    assert said.text == ("" if family.opening else "<think>") + written

    script = iter([tokenizer.eos_token_id])
    local._loaded().tree.clear()
    seen = []
    embeddings = local._loaded().model.get_input_embeddings()
    embeddings.register_forward_pre_hook(lambda _, given: seen.extend(given[0].flatten().tolist()))
    local.complete([Prompt(messages=turns, prefill=said.text, max_tokens=1)])
    assert seen[-len(ids) :] == ids
    assert len(re.findall("<think>", tokenizer.decode(seen))) <= 1
