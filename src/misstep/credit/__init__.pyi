from .group import Rollout as Rollout
from .method import Credit as Credit, Method as Method
from .tokens import (
    Tokens as Tokens,
    token_advantages as token_advantages,
    token_steps as token_steps,
)
