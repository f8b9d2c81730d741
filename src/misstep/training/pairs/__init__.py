"""Preference pairs from scored traces and search trees. docs/reference/pairs.md has the rules."""
