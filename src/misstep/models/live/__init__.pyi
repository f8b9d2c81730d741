from .loader import (
    ChatTokenizer as ChatTokenizer,
    PolicySource as PolicySource,
    afford as afford,
    causal_checkpoint as causal_checkpoint,
    policy_source as policy_source,
)
from .policy import LivePolicy as LivePolicy
