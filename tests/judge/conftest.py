import os
import shutil

import pytest

from misstep.core.language import Completion, Ending


class Scripted:
    """A language model whose `reply` maps a prompt to a text, a completion, or top tokens."""

    batch_size = 8

    def __init__(self):
        self.reply = lambda prompt: "Score: 0.9"
        self.calls = []

    @property
    def prompts(self):
        return [prompt for call in self.calls for prompt in call]

    def says(self, *replies):
        """One for each prompt, in order; the last is repeated."""
        waiting = list(replies)
        self.reply = lambda prompt: waiting.pop(0) if len(waiting) > 1 else waiting[0]

    def complete(self, prompts):
        self.calls.append(list(prompts))
        return [self._completion(self.reply(prompt)) for prompt in prompts]

    def _completion(self, reply):
        if isinstance(reply, dict):
            return Completion(text="", ending=Ending.LENGTH, tokens=1, top_tokens=reply)
        if isinstance(reply, str):
            return Completion(text=reply, ending=Ending.END, tokens=1)
        return reply


@pytest.fixture
def model(monkeypatch):
    """What every `judge:` spec opens."""
    scripted = Scripted()
    monkeypatch.setattr("misstep.scorers.judge.questions.open_model", lambda *_: scripted)
    return scripted


@pytest.fixture
def bubblewrap():
    if shutil.which("bwrap") is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("bubblewrap is missing: sudo apt-get install bubblewrap")
