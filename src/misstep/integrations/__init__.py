"""Step credit inside TRL, verl and transformers. See docs/reference/trainers.md."""
