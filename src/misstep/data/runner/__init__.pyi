from .batches import (
    BATCH_ROWS as BATCH_ROWS,
    Finished as Finished,
    Numbered as Numbered,
    read_ahead as read_ahead,
)
from .executors import (
    SECONDS_ALONE as SECONDS_ALONE,
    Executor as Executor,
    worker_processes as worker_processes,
)
from .groups import (
    Groups as Groups,
    RowGroup as RowGroup,
    group_by as group_by,
    group_key as group_key,
    passages_of as passages_of,
    prompt_of as prompt_of,
    ungrouped as ungrouped,
)
from .inputs import (
    Item as Item,
    Reader as Reader,
    check_ending as check_ending,
    policy_weights as policy_weights,
    read_items as read_items,
    run_name as run_name,
    run_settings as run_settings,
)
from .job import (
    in_order as in_order,
    journaled as journaled,
    retry_failed as retry_failed,
    run_job as run_job,
)
from .journal import LEARNED as LEARNED, REPLIES as REPLIES, working_files as working_files
from .paths import (
    STANDARD_STREAM as STANDARD_STREAM,
    check_files as check_files,
    check_outputs as check_outputs,
    destination as destination,
    digest as digest,
    distinct_names as distinct_names,
    expand_folders as expand_folders,
    id_prefixes as id_prefixes,
    is_standard_output as is_standard_output,
    is_stream as is_stream,
    scores_in_folders as scores_in_folders,
    small_digests as small_digests,
    writing as writing,
)
from .row_order import keep_all_but as keep_all_but
from .run import Plan as Plan, ReportWriter as ReportWriter, Run as Run
from .run_state import RunState as RunState, stored_key as stored_key
from .sinks import Row as Row, Sink as Sink, encode_rows as encode_rows, stream_sink as stream_sink
