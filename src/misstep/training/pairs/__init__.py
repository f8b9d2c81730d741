"""Preference pairs from scored traces and search trees. See docs/reference/pairs.md."""
