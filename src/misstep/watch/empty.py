"""Rollouts in which the policy wrote nothing: bad rows to `score`, but worth watching."""

from dataclasses import replace

from misstep.core.trace import Example
from misstep.formats.containers.record import Record
from misstep.formats.reading import BadRow, ReadOptions, read_record


def empty_rollout(bad: BadRow, options: ReadOptions) -> Example | None:
    """None if the row is bad in another way."""
    blank = bad.blank
    if blank is None:  # a stored error row may have only its cells
        again = read_record(Record(bad.place, dict(bad.fields)), 0, options)[:1]
        blank = next((one.blank for one in again if isinstance(one, BadRow)), None)
    return blank and replace(blank, trace=replace(blank.trace, id=bad.id), fields=bad.fields)
