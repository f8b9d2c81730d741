from .charts import Chart as Chart, Line as Line, draw_charts as draw_charts
from .options import (
    READING as READING,
    Labelled as Labelled,
    OutcomeColumn as OutcomeColumn,
    Problems as Problems,
    ReadConfig as ReadConfig,
    ReadingOptions as ReadingOptions,
    Report as Report,
    Resume as Resume,
    RowsOutput as RowsOutput,
    RunOptions as RunOptions,
    Scored as Scored,
    Traces as Traces,
    column_option as column_option,
    input_option as input_option,
    output_option as output_option,
)
from .outputs import (
    atomic_write as atomic_write,
    claimed as claimed,
    reserving_stdout as reserving_stdout,
)
from .reader import (
    by_trace as by_trace,
    example_from_row as example_from_row,
    read_examples as read_examples,
    read_problems as read_problems,
    read_record as read_record,
)
from .records import (
    BadRow as BadRow,
    ReadOptions as ReadOptions,
    Record as Record,
    SourcedExample as SourcedExample,
    showing_notices as showing_notices,
    unread as unread,
    without_notices as without_notices,
)
from .values import (
    MAX_NESTING as MAX_NESTING,
    TOO_DEEP as TOO_DEEP,
    decode_cell as decode_cell,
    describe as describe,
    is_blank as is_blank,
    to_plain as to_plain,
)
