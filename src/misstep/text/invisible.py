"""Characters that take no room, and so can hide inside a number or a word."""

import re

INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff]")
"""The soft hyphen, zero-width spaces and joiners, direction marks and invisible operators."""
