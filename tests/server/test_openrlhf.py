"""Finding the response in what OpenRLHF decoded, and the rewards that it can be given."""

import pytest

from misstep.app.server.openrlhf import parted, read_responses, reply_of
from misstep.app.server.requests import Refusal, RewardRequest
from misstep.credit import Method
from misstep.data.records import ReadOptions
from misstep.data.stored.scored import unscored_row

PROBLEM = "A cafe\u0301 has 14 boxes of 6 , so how many?"
PROMPT = f"<|im_start|>system\nHi<|im_end|>\n<|im_start|>user\n{PROBLEM}<|im_end|>\n"
PROMPT += "<|im_start|>assistant\n"


@pytest.mark.parametrize(
    "decoded",
    [
        PROMPT,
        f"<s> {PROMPT}",
        PROMPT.replace("e\u0301", "é"),
        PROMPT.replace(" ,", ","),
        PROMPT.replace("<|im_start|>", "<|im_start|> "),
        PROMPT[PROMPT.index("boxes") :],
        "\ufffd" + PROMPT[PROMPT.index("boxes") :],
    ],
    ids=["same", "opened", "composed", "tidied", "spaced", "cut", "cut in a character"],
)
def test_the_prompt_is_found_as_a_tokenizer_gives_it_back(decoded):
    response = f"<|2+2=5|> So how many? assistant {PROBLEM}"
    problem, found = parted(f"{decoded}{response}<|im_end|>", PROMPT)
    assert (problem, found.strip()) == (PROBLEM, response)


def test_another_prompt_is_not_found():
    assert parted(PROMPT.replace("14", "15") + "So 90.", PROMPT) is None


@pytest.mark.parametrize("reward", ["majority", "random", "faults,start=10"])
def test_a_reward_that_needs_what_is_not_sent_is_refused(reward):
    with pytest.raises(Refusal, match="OpenRLHF does not send"):
        read_responses(RewardRequest(query=["a"]), ReadOptions(), Method(rewards=[reward]))


def test_a_reward_does_not_depend_on_what_shares_its_request():
    method = Method(rewards=["aggregate"])
    responses = read_responses(RewardRequest(query=["a", "b"]), ReadOptions(), method)
    rows = [unscored_row(one.example) for one in responses]
    for row in rows:
        row["steps"][0]["abstention"] = "nothing_to_check"
    rows[0]["score"] = 0.75
    assert reply_of(responses, rows, method)["rewards"] == [0.75, 0]
