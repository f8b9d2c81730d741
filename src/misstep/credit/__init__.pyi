from .group import Rollout as Rollout
from .method import Credit as Credit
from .method import Method as Method
from .tokens import Tokens as Tokens
from .tokens import token_advantages as token_advantages
from .tokens import token_steps as token_steps
