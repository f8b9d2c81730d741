"""Finding formulas, boxes and thinking in text, and splitting text into steps."""
