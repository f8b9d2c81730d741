"""Supervised RL (arXiv 2510.25992): the policy thinks, then writes one step like an expert's.

The reward is difflib's ratio, 2M / (|a| + |b|), and −1 for a bad format. The paper leaves open
whether characters or tokens are matched; we match characters. The opening `<think>` may be
missing, since many chat templates write it. A wrong step can score high.
"""

from difflib import SequenceMatcher
from typing import Annotated

from pydantic import Field

from misstep.core.text.thinking import markers, reply_of
from misstep.credit.group import Group, cell, text_of
from misstep.credit.options import Text
from misstep.credit.signals import Signal

MAX_STEP_CHARS = 4_000
"""Matching takes quadratic time or worse. A longer step of the policy's is badly formed."""
_Expert = Annotated[Text, Field(max_length=MAX_STEP_CHARS)]


def srl(group: Group, *, column: Text = "expert_step") -> Signal:
    return Signal.of(
        [_similarity(text_of(one), cell(one, column, _Expert)) for one in group.rollouts]
    )


def _similarity(response: str, expert: str) -> float:
    step, closings = reply_of(response), sum(not marker.opens for marker in markers(response))
    if not step or closings != 1 or len(step) > MAX_STEP_CHARS:
        return -1.0
    return SequenceMatcher(None, step, expert.strip(), autojunk=False).ratio()
