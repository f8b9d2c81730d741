"""Alignment with a gold trace. docs/reference/gold.md says how steps are matched and scored."""
