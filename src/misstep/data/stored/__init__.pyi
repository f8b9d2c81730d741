from . import labels as labels
from .labels import (
    GOOD as GOOD,
    LABEL_FORMAT_VERSION as LABEL_FORMAT_VERSION,
    NEUTRAL as NEUTRAL,
    WRONG as WRONG,
    WRONG_BELOW as WRONG_BELOW,
    LabelledTrace as LabelledTrace,
    as_written as as_written,
    first_error as first_error,
    original_cell as original_cell,
    variant_id as variant_id,
)
from .scored import (
    as_read as as_read,
    blank_row as blank_row,
    error_row as error_row,
    is_scored as is_scored,
    is_unscored as is_unscored,
    read_scored as read_scored,
    row_of_trace as row_of_trace,
    step_from_json as step_from_json,
    to_row as to_row,
    to_scored_trace as to_scored_trace,
    unscored_row as unscored_row,
    validated_row as validated_row,
)
from .scored_schema import ErrorRow as ErrorRow, ScoredRow as ScoredRow, validated as validated
from .searches import (
    SEARCH_FORMAT_VERSION as SEARCH_FORMAT_VERSION,
    is_searched as is_searched,
    read_results as read_results,
    read_searched as read_searched,
)
from .source import (
    BLANK_LINE as BLANK_LINE,
    Written as Written,
    messages_to_json as messages_to_json,
    original_row as original_row,
    restore as restore,
    setting_to_json as setting_to_json,
    stored_trace as stored_trace,
    trace_sha256 as trace_sha256,
    turn_to_json as turn_to_json,
    write_originals as write_originals,
)
