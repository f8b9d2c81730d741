"""Finding a reply's final answer, and grading it against the reference."""
