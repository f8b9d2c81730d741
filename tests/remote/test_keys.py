"""Where `OPENAI_API_KEY` goes. Only loopback is ever contacted."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from misstep import MisstepError
from misstep.models.remote.endpoint import api_url
from misstep.models.remote.model import default_key_variable

KEY = "made-up-key-123"
GATEWAY = "https://gateway.example/team-a/v1"


@pytest.fixture(autouse=True)
def key(language_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)


def gets_key(url):
    try:
        return default_key_variable(api_url(url)) == "OPENAI_API_KEY"
    except MisstepError:
        return False


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://api.openai.com", True),
        ("https://api.openai.com/v1/chat/completions", True),
        ("HTTPS://API.OpenAI.com:443/v1/", True),
        ("http://api.openai.com/v1", False),
        ("http://api.openai.com:443/v1", False),
        ("https://api.openai.com:8443/v1", False),
        ("https://api.openai.com.example/v1", False),
        ("https://notapi.openai.com/v1", False),
        ("https://x.api.openai.com/v1", False),
        ("https://api.openai.com@host.example/v1", False),
        ("https://api.openai.com\\@host.example/v1", False),
        ("https://host.example/api.openai.com/v1", False),
        ("https://host.example#@api.openai.com/v1", False),
        ("https://api.\N{CYRILLIC SMALL LETTER O}penai.com/v1", False),
        ("http://localhost:8000/v1", False),
    ],
)
def test_only_openai_gets_the_key(url, expected):
    assert gets_key(url) == expected


@pytest.mark.parametrize(
    ("base", "url", "expected"),
    [
        (GATEWAY, GATEWAY, True),
        (f" {GATEWAY}/\n", "https://Gateway.example:443/team-a", True),
        ("http://localhost:8000", "http://localhost:8000/v1/chat/completions", True),
        (GATEWAY, "https://api.openai.com/v1", True),
        (GATEWAY, "http://gateway.example/team-a/v1", False),
        (GATEWAY, "https://gateway.example:444/team-a/v1", False),
        (GATEWAY, "https://gateway.example/team-b/v1", False),
        (GATEWAY, f"{GATEWAY}/../../team-b/v1", False),
        ("http://localhost:800", "http://localhost:8000", False),
        ("localhost:8000", "http://localhost:8000", False),
        ("", "http://localhost:8000", False),
    ],
)
def test_so_does_the_address_in_the_environment(monkeypatch, base, url, expected):
    monkeypatch.setenv("OPENAI_BASE_URL", base)
    assert gets_key(url) == expected


AROUND = st.text("ax.-@:/\\#?%0", max_size=4)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(AROUND, AROUND)
def test_nothing_around_the_name_leads_the_key_elsewhere(before, after):
    if gets_key(url := f"https://{before}api.openai.com{after}"):
        assert str(api_url(url)).startswith("https://api.openai.com/")


@pytest.mark.parametrize(
    "command",
    [
        "score in.jsonl --scorer judge:m,url={}",
        "search in.jsonl --policy m,url={}",
        "label in.jsonl --method rollouts --policy m,url={}",
        "rubric in.jsonl -o out.toml --model m,url={}",
    ],
)
@pytest.mark.parametrize("status", [401, 403])
def test_another_server_gets_no_key_until_one_is_named(
    misstep, language_server, tmp_path, monkeypatch, command, status
):
    monkeypatch.chdir(tmp_path)
    Path("in.jsonl").write_text(json.dumps({"problem": "p", "steps": ["a", "b"], "answer": "1"}))
    language_server.reply = lambda body: (status, "")
    command = command.format(language_server.url)
    assert "key_env=NAME" in misstep(command, 2).stderr
    assert set(language_server.keys) == {None}
    language_server.keys.clear()
    assert "check the key in" in misstep(f"{command},key_env=OPENAI_API_KEY", 2).stderr
    assert set(language_server.keys) == {f"Bearer {KEY}"}


def test_a_redirect_does_not_take_the_key_along(language_server, remote, prompt, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", language_server.url)
    language_server.routes["/elsewhere"] = lambda body: followed.append(body)
    language_server.reply, followed = lambda body: (307, "", {"Location": "/elsewhere"}), []
    with pytest.raises(MisstepError, match="307"):
        remote().complete([prompt()])
    assert set(language_server.keys) == {f"Bearer {KEY}"}
    assert not followed
