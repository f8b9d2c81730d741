from .detection import (
    LINK_SUFFIX as LINK_SUFFIX,
    SPOOL_NAME as SPOOL_NAME,
    SPOOL_SUFFIX as SPOOL_SUFFIX,
    is_spooled as is_spooled,
    name_of as name_of,
    open_bytes as open_bytes,
    open_text as open_text,
    read_records as read_records,
    spool as spool,
    suffix_of as suffix_of,
)
from .shards import is_on_disk as is_on_disk, is_sharded as is_sharded
from .writer import write_rows as write_rows, write_stored as write_stored
