"""Finding formulas in text, and splitting text into steps."""
