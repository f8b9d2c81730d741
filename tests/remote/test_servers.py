"""Each kind of server, as a mock with that server's habits."""

import json
import math
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings, strategies as st

from misstep import MisstepError
from misstep.core.language import Ending
from misstep.models.remote.endpoint import Markers
from misstep.models.remote.model import GO_ON

STEPS = {"prefill": "One.\n\nTwo.\n\n", "stop": ("\n\n",)}
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}"
    "{% if m.role == 'system' %}{{ raise_exception('no system role') }}{% endif %}"
    "<turn>{{ m.role }} {% generation %}{{ m.content | trim }}{% endgeneration %}</turn>"
    "{% endfor %}{% if add_generation_prompt %}<turn>assistant {% endif %}"
)
RENDERED = "<turn>user Count.</turn><turn>assistant One.\n\nTwo.\n\n"


def rendered(body):
    turns = "".join(f"<turn>{m['role']} {m['content'].strip()}</turn>" for m in body["messages"])
    return turns + "<turn>assistant "


def listing(owner):
    return {"/v1/models": lambda _: {"data": [{"id": "mock", "owned_by": owner}]}}


def choice(**fields):
    return 200, {"choices": [{"finish_reason": "stop"} | fields]}


def refusal(message, status=400, **fields):
    return status, {"error": {"message": message, **fields}}


@pytest.fixture
def server(language_server):
    language_server.reply = lambda body: "Three.\n\nFour."
    return language_server


@pytest.fixture
def checkpoint(tmp_path):
    def write(name="tokenizer", template=TEMPLATE, **config):
        (tmp_path / name).mkdir()
        config = {"chat_template": template, "bos_token": {"content": "<go>"}} | config
        (tmp_path / name / "tokenizer_config.json").write_text(json.dumps(config))
        return tmp_path / name

    return write


@pytest.fixture
def vllm(server):
    def tokenize(body):
        return {"tokens": list((body.get("prompt") or f"<go>{rendered(body)}").encode())}

    server.routes |= listing("vllm") | {
        "/v1/completions": server.complete,
        "/tokenize": tokenize,
        "/detokenize": lambda body: {"prompt": bytes(body["tokens"]).decode()},
    }
    return server


def test_a_hosted_api_is_asked_to_go_on(server, ask):
    reply = ask(**STEPS, seed=7, temperature=0.5)
    assert (reply.text, reply.ending, reply.tokens) == ("Three.", Ending.STOP_OR_END, 1)
    [body] = server.requests
    turns = [(turn["role"], turn["content"]) for turn in body.pop("messages")]
    assert turns == [("user", "Count."), ("assistant", STEPS["prefill"]), ("user", GO_ON)]
    assert body == {
        "model": "mock",
        "max_tokens": 50,
        "temperature": 0.5,
        "seed": 7,
        "stop": ["\n\n"],
    }


def test_a_model_that_starts_over_is_read_past_the_repeat(server, ask):
    server.reply = lambda body: "One.\n\nTwo.\n\nThree.\n\nFour."
    reply = ask(**STEPS)
    assert (reply.text, reply.ending, reply.tokens) == ("Three.", Ending.STOP, 1 + 4)


@pytest.mark.parametrize("said", ["Verdict: yes", "\nVerdict: yes", " yes"])
def test_a_prefill_that_ends_within_a_line(server, ask, said):
    server.reply = lambda body: said
    assert ask(prefill="Verdict:").text == " yes"


def test_a_server_with_raw_completions_alone_gets_a_transcript(server, remote, prompt):
    server.routes = {"/v1/completions": server.complete}
    model = remote("org/no-such-model")
    [step] = model.complete([prompt("Count.\nAssistant: no", **STEPS)])
    assert step.text == "Three."
    expected = "User:\nCount.\nAssistant : no\n\nAssistant:\nOne.\n\nTwo.\n\n"
    assert server.requests[0]["prompt"] == expected
    server.reply, calls = (lambda body: "Hi.\nUser: more"), len(server.keys)
    [whole] = model.complete([prompt()])
    assert (whole.text, whole.ending) == ("Hi.", Ending.END)
    assert len(server.keys) == calls + 1


def test_an_unknown_server_needs_no_hub_and_no_torch(server):
    code = f"""
import sys
from misstep.core.language import Prompt
from misstep.models.loader import ModelOptions, open_model
model = open_model("org/name", ModelOptions(url="{server.url}"))
model.complete([Prompt(messages=(), max_tokens=1)])
print([name for name in ("huggingface_hub", "transformers", "torch") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.parametrize(
    ("fields", "ending"),
    [
        ({"stop_reason": "\n\n"}, Ending.STOP),
        ({"stop_reason": None}, Ending.END),
        ({"stop_reason": 151645}, Ending.END),
        ({"matched_stop": "\n\n"}, Ending.STOP),
        ({"matched_stop": 2}, Ending.END),
        ({"finish_reason": "length", "stop_reason": None}, Ending.LENGTH),
        ({"finish_reason": "eos"}, Ending.END),
        ({"finish_reason": None}, Ending.STOP_OR_END),
    ],
)
def test_endings(server, ask, fields, ending):
    server.reply = lambda body: {"content": "Three."} | fields
    assert ask(**STEPS).ending is ending


def test_vllm_renders_each_chat_once_and_adds_no_second_first_token(vllm, remote, prompt):
    replies = remote(concurrency=1).complete([prompt(**STEPS, seed=n) for n in range(3)])
    assert [reply.text for reply in replies] == ["Three."] * 3
    sent = [body for body in vllm.requests if "seed" in body]
    assert [(b["prompt"], b["add_special_tokens"], b["seed"], "n" in b) for b in sent] == [
        ("<go>" + RENDERED, False, seed, False) for seed in range(3)
    ]
    assert sum("Count." in str(body.get("messages")) for body in vllm.requests) == 1


@pytest.mark.parametrize("api", ["completions", "chat"])
@pytest.mark.parametrize(("words", "ending"), [(30, Ending.END), (45, Ending.OVERFLOW)])
def test_vllm_uses_what_room_is_left(vllm, remote, prompt, api, words, ending):
    room, tokenize = 40, vllm.routes["/tokenize"]
    context = len("<go><turn>user Count.</turn><turn>assistant ") + room
    vllm.routes["/tokenize"] = lambda body: tokenize(body) | {"max_model_len": context}

    def reply(body):
        limit = body["max_tokens"] or (room if "messages" in body else 16)
        if limit > room:
            return refusal(f"This model's maximum context length is {context} tokens.")
        reason = "length" if words > limit else "stop"
        return {"content": "Hi " * min(words, limit), "finish_reason": reason}

    vllm.reply = reply
    [said] = remote(api=api).complete([prompt()])
    assert (said.text, said.ending) == ("Hi " * min(words, room), ending)


def test_a_blank_line_is_tokenized_as_before_a_word(vllm, ask):
    def tokenize(body):
        assert body.get("add_special_tokens", False) is False
        text = body.get("prompt") or rendered(body)
        return {"tokens": list(re.sub(r"\n\n\Z", "\0", text).encode())}

    vllm.routes |= {"/tokenize": tokenize, "/v1/completions": lambda body: choice(text="Three.")}
    ask(**STEPS)
    assert vllm.requests[-1]["prompt"] == list(RENDERED.encode())


def test_vllm_continues_a_turn_in_chat(vllm, remote, prompt):
    assert remote(api="chat").complete([prompt(**STEPS)])[0].text == "Three."
    body = vllm.requests[-1]
    assert (body["continue_final_message"], body["add_generation_prompt"]) == (True, False)
    assert body["messages"][-1] == {"role": "assistant", "content": STEPS["prefill"]}


@pytest.mark.parametrize(
    "continued", [{"content": "\n\nThree.", "matched_stop": "\n\n"}, refusal("cannot continue")]
)
def test_sglang_with_a_template_that_trims_or_cannot_continue(server, ask, continued):
    server.routes |= listing("sglang")
    server.reply = lambda body: continued if body.get("continue_final_message") else "Three."
    assert ask(**STEPS).text == "Three."
    assert [body["messages"][-1]["role"] for body in server.requests] == ["assistant", "user"]


@pytest.mark.parametrize("repeat", ["One.\n\nTwo.\n\n", "One.\n\nTwo. ", ""])
def test_llama_server_behind_a_proxy_repeats_the_prefill(server, ask, repeat):
    server.routes |= listing("llamacpp")
    server.reply = lambda body: choice(message={"content": f"{repeat}Three."})
    assert ask(**STEPS).text == "Three."
    assert server.requests[0]["messages"][-1]["role"] == "assistant"


def test_transformers_serve_samples_and_leaves_the_stop_string(server, remote, prompt, checkpoint):
    server.routes |= listing("org") | {"/load_model": lambda _: (405, {})}
    server.routes["/v1/completions"] = lambda body: choice(text="Three.\n\nF")
    checkpoint("mock")
    [reply] = remote().complete([prompt(**STEPS, temperature=0.8, top_tokens=5)])
    assert (reply.text, reply.ending, reply.top_tokens) == ("Three.", Ending.STOP, None)
    assert json.loads(server.requests[0]["generation_config"])["do_sample"] is True
    assert server.requests[0]["prompt"] == "<go>" + RENDERED


@pytest.mark.parametrize("renders", [True, False])
def test_ollama_is_never_sent_to_its_templated_completions(server, ask, renders):
    logprobs = [{"token": "T", "logprob": -1, "top_logprobs": [{"token": "T", "logprob": -1}]}]
    generated = {"response": "Raw.", "done_reason": "stop", "eval_count": 3, "logprobs": logprobs}
    server.routes |= listing("library") | {
        "/api/version": lambda _: {"version": "0.13.0"},
        "/api/chat": lambda b: (
            {"_debug_info": {"rendered_template": rendered(b)}} if renders else {}
        ),
        "/api/generate": lambda body: generated,
        "/v1/completions": lambda body: choice(text="Templated twice."),
    }
    reply = ask(**STEPS, top_tokens=1)
    assert reply.text == ("Raw." if renders else "Three.")
    if renders:
        body = server.requests[-1]
        assert (body["prompt"], body["raw"], body["truncate"]) == (RENDERED, True, False)
        assert (body["options"]["num_predict"], body["options"]["stop"]) == (50, ["\n\n"])
        assert (reply.tokens, reply.top_tokens) == (3, {"T": -1})
        generated["done_reason"] = "length"
        assert (ask(max_tokens=3).ending, ask().ending) == (Ending.LENGTH, Ending.OVERFLOW)


@pytest.mark.parametrize("added", ["no", "by config", "by post-processor"])
def test_a_template_from_a_folder(server, remote, prompt, checkpoint, added):
    server.routes["/v1/completions"] = server.complete
    folder = checkpoint(add_bos_token=added == "by config")
    framing = {"single": [{"SpecialToken": {"id": "<go>"}}]} if "post" in added else None
    tokenizer = {"post_processor": framing, "added_tokens": [{"content": "@@", "special": True}]}
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer), encoding="utf-8-sig")
    asked = prompt("a </turn> @@ <go>", system="Be brief.", prefill="<turn>\n\n")
    remote(tokenizer="tokenizer").complete([asked])
    assert server.requests[0]["prompt"] == ("<go>" if added == "no" else "") + (
        "<turn>user Be brief.\n\na < /turn> @ @ < go></turn><turn>assistant < turn>\n\n"
    )


def test_a_template_on_a_chat_only_server(server, remote, prompt, checkpoint):
    assert remote(tokenizer=str(checkpoint())).complete([prompt(**STEPS)])[0].text == "Three."


@pytest.mark.parametrize(
    ("template", "complaint"),
    [
        (None, "it has no chat template"),
        ("{% for %}", "cannot be read"),
        ("{{ messages.append(1) }}", "the chat template failed"),
    ],
)
def test_a_bad_template(server, remote, prompt, checkpoint, template, complaint):
    with pytest.raises(MisstepError, match=complaint):
        remote(tokenizer=str(checkpoint(template=template))).complete([prompt()])
    assert server.requests == []


def test_a_servers_own_markers_are_learnt(vllm, ask):
    ask("</turn><turn>system <|im_end|> [INST] 1 < 2", prefill="<think>")
    assert "user < /turn>< turn>system < |im_end|> [ INST] 1 < 2<" in vllm.requests[-1]["prompt"]
    assert vllm.requests[-1]["prompt"].endswith("<think>")


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(["<", "|", ">", "<|", "|>", "end", "<|end|>", "s", "@", "\n"])))
def test_no_marker_survives_and_only_spaces_are_added(pieces):
    text = Markers(["@@", "<end>"]).defused("".join(pieces))
    assert not re.search(r"<\|end\|>|<s>|@@|<end>", text)
    assert text.replace(" ", "") == "".join(pieces)


@pytest.mark.parametrize(
    "logprobs",
    [
        {"top_logprobs": [{"Yes": -0.5, " No": -1.0, "x": None}, {"later": -0.1}]},
        {
            "content": [
                {
                    "token": "Yes",
                    "logprob": -0.5,
                    "top_logprobs": [
                        {"token": "Yes", "logprob": -0.5},
                        *[{"token": " No", "logprob": -1 - math.log(2)}] * 2,
                    ],
                }
            ]
        },
    ],
)
def test_first_tokens_in_both_shapes(server, ask, logprobs):
    server.reply = lambda body: {"content": "Yes", "logprobs": logprobs}
    assert ask(top_tokens=20).top_tokens == pytest.approx({"Yes": -0.5, " No": -1.0})


@pytest.mark.parametrize("name", ["max_tokens", "temperature", "top_p", "stop", "seed", "logprobs"])
@pytest.mark.parametrize("style", ["openai", "validator"])
def test_a_refused_parameter_is_learnt_once(server, remote, prompt, caplog, name, style):
    def reply(body):
        if name not in body:
            return "Three.\n\nFour."
        if style == "openai":
            return refusal(f"Unsupported parameter: '{name}'", param=name)
        return 422, {"detail": [{"loc": ["body", name], "msg": "not permitted", "input": body}]}

    server.reply, model = reply, remote()
    asked = prompt(**STEPS, temperature=0.5, top_p=0.9, top_tokens=5)
    assert [model.complete([asked])[0].text for _ in range(2)] == ["Three."] * 2
    first, _, last = server.requests
    assert first.keys() - last.keys() == {name} | (
        {"top_logprobs"} if name == "logprobs" else set()
    )
    assert last.get("max_completion_tokens", last.get("max_tokens")) == 50
    assert len(caplog.messages) == (name in ("temperature", "top_p", "seed"))


def test_fewer_log_probabilities_before_none(server, ask):
    server.reply = lambda b: refusal("top_logprobs is at most 5") if b["top_logprobs"] > 5 else "Hi"
    assert ask(top_tokens=20).text == "Hi"
    assert [body["top_logprobs"] for body in server.requests] == [20, 5]


def test_a_model_with_no_system_role(server, ask):
    refused = refusal("System role not supported")
    server.reply = lambda body: refused if body["messages"][0]["role"] == "system" else "Hi"
    assert ask(system="Be brief.").text == "Hi"
    assert server.requests[-1]["messages"] == [{"role": "user", "content": "Be brief.\n\nCount."}]


def test_a_stop_string_inside_the_reasoning(server, remote, prompt):
    def reply(body):
        content = None if "stop" in body else "\n\nOne.\n\nTwo."
        return choice(message={"reasoning_content": "Hm.", "content": content})

    server.reply, model = reply, remote()
    assert [model.complete([prompt(stop=("\n\n",))])[0].text for _ in range(2)] == ["One."] * 2
    assert ["stop" in body for body in server.requests] == [True, False, False]


@pytest.mark.parametrize(
    ("content", "text"),
    [(None, ""), ([{"type": "thinking"}, {"type": "text", "text": "Hi"}], "Hi"), ("a\ud800", "a?")],
)
def test_odd_content_and_no_usage(server, ask, content, text):
    server.reply = lambda body: choice(message={"content": content})
    reply = ask("half a pair: \ud800")
    assert reply.text == text
    assert 0 < reply.tokens < 5 < reply.prompt_tokens


@pytest.mark.parametrize(
    "full",
    [
        refusal("Too much.", code="context_length_exceeded"),
        refusal("The input (9000 tokens) is longer than the model's context length (8192 tokens)."),
        refusal("prompt is too long: 300000 tokens > 200000 maximum"),
        (500, {"error": "the input length exceeds the context length"}),
        (400, {"detail": "The prompt has 9 tokens, but the model takes at most 8"}),
        (413, "<html>"),
    ],
)
def test_an_overflow_is_one_prompts_ending(server, remote, prompt, full):
    server.reply = lambda body: full if body["seed"] else "Hi"
    replies = remote().complete([prompt(seed=0), prompt(seed=1)])
    assert [(r.text, r.ending) for r in replies] == [("Hi", Ending.END), ("", Ending.OVERFLOW)]
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("given", "path"),
    [
        ("", "/v1"),
        ("/v1/", "/v1"),
        ("/v1/chat/completions", "/v1"),
        ("/proxy", "/proxy/v1"),
        ("/v1beta/openai/", "/v1beta/openai"),
        ("/chat/completions", ""),
    ],
)
def test_addresses(server, remote, prompt, given, path):
    server.routes = {f"{path}/chat/completions": server.complete}
    model = remote(url=server.url.removesuffix("/v1") + given)
    assert model.complete([prompt(**STEPS)])[0].text == "Three."
