"""The sizes past which input is refused. Each is far above real use."""

MAX_ROW_CHARS = 64_000_000
"""One JSON row, one line or cell of a table, or a plain text file."""
MAX_NESTING = 100
"""Lists and objects inside each other in one row."""
MAX_STEPS = 50_000
"""Steps in one solution."""
MAX_LEADING_BAD_ROWS = 1_000
"""A file is given up when this many rows at its start have no layout that is known."""
MAX_HEADER_ROWS = 50
"""Rows of a table in which its header is sought."""
MAX_SURVEYED_ROWS = 1_000
"""Rows of a table that are read ahead to learn its decimal mark."""
MAX_UNREAD_CHARS = 10_000
"""How much of a row that cannot be parsed is copied to its error row."""
