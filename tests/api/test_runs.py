import pytest
from pydantic import BaseModel

import misstep

TOOLS = [{"name": "add", "input_schema": {"required": ["a"]}}]
ASKED = {"role": "user", "content": "Add them."}
CALL = {
    "role": "assistant",
    "content": [{"type": "tool_use", "id": "1", "name": "add", "input": {}}],
}


class Reply(BaseModel):
    role: str
    content: list[dict]


class Spy:
    def __init__(self, name, **declared):
        self.info = misstep.ScorerInfo(name, **declared)

    def score(self, traces):
        [self.seen] = traces
        return [[1] * len(self.seen.steps)]


@pytest.mark.parametrize(
    "given", [([ASKED, CALL],), ("Add them.", [CALL]), ((ASKED, Reply(**CALL)),)]
)
def test_messages(given):
    result = misstep.score(*given, tools=TOOLS, id="run")
    assert (result.trace.problem, result.trace.id, result.first_error) == ("Add them.", "run", 0)
    assert "'a' is a required property" in result.steps[0].reason


def test_a_plain_chat_is_split():
    result = misstep.score([ASKED, {"role": "assistant", "content": "Well.\n\n2 + 2 = 5"}])
    assert result.first_error == 1


@pytest.mark.parametrize(
    ("given", "settings", "message"),
    [
        (([ASKED],), {}, "no assistant message"),
        (([ASKED, CALL], ["a"]), {}, "messages given alone"),
        (([ASKED, {"role": "assistant", "content": object()}],), {}, "is not JSON"),
        (([ASKED, CALL],), {"tools": [3]}, "definitions or names"),
        (("p", ["a"]), {"passages": [1]}, "passage 1 must be text"),
        (("p", ["a"]), {"gold": 4}, "gold steps as a text"),
        (("p", ["a"]), {"rules": "no-such-rules.toml"}, "cannot read the rules file"),
    ],
)
def test_mistakes(given, settings, message):
    with pytest.raises(misstep.MisstepError, match=message):
        misstep.score(*given, **settings)


def test_only_the_part_that_declares_it_sees_the_gold_trace():
    reader, blind = Spy("reader", reads_references=True), Spy("blind")
    both = misstep.load_scorer([reader, blind], ensemble="min")
    misstep.score("p", ["a"], scorer=both, gold="One.\n\nTwo.", passages="A text.")
    assert reader.seen.reference.steps == ("One.", "Two.")
    assert (blind.seen.reference, blind.seen.passages) == (None, ("A text.",))
