from .advantages import TREE_COLUMN as TREE_COLUMN
from .config import (
    CreditConfig as CreditConfig,
    CreditOptions as CreditOptions,
    MethodSpec as MethodSpec,
    load_method as load_method,
    method_in as method_in,
)
from .group import (
    Rollout as Rollout,
    is_blamed as is_blamed,
    outcome_of as outcome_of,
    tokens_of as tokens_of,
)
from .job import CreditJob as CreditJob, credit_rows as credit_rows
from .method import Credit as Credit, Method as Method
from .parts import Spec as Spec
from .responses import (
    OPENING_TOKENS as OPENING_TOKENS,
    Response as Response,
    ScoredResponse as ScoredResponse,
    assign as assign,
    begins_in_thinking as begins_in_thinking,
    graded as graded,
    per_token as per_token,
    score_distinct as score_distinct,
    score_responses as score_responses,
    token_rewards as token_rewards,
    total as total,
    trace_to_score as trace_to_score,
)
from .roles import (
    GRAMS as GRAMS,
    count_grams as count_grams,
    gram_entropy as gram_entropy,
    planning_tokens as planning_tokens,
)
from .tokens import (
    Tokens as Tokens,
    token_advantages as token_advantages,
    token_steps as token_steps,
)
