"""The types and protocols, text and formulas, statistics, errors and processes."""
