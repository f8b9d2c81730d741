from .correctness import (
    OUTCOME_COLUMNS as OUTCOME_COLUMNS,
    OUTCOME_WORDS as OUTCOME_WORDS,
    AnswerGroups as AnswerGroups,
    is_correct as is_correct,
    known_outcome as known_outcome,
    same_answer as same_answer,
)
from .extraction import (
    has_boxed_answer as has_boxed_answer,
    is_finishing as is_finishing,
    marked_answer as marked_answer,
    marked_trace_answer as marked_trace_answer,
    trace_answer as trace_answer,
)
from .normal_form import Answer as Answer
