"""From scored steps to advantages, and from steps to tokens. See docs/reference/credit.md."""

from misstep.credit.group import Rollout
from misstep.credit.method import Credit, Method
from misstep.credit.tokens import Tokens, token_advantages, token_steps

__all__ = ["Credit", "Method", "Rollout", "Tokens", "token_advantages", "token_steps"]
