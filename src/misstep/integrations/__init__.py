"""Step credit inside other people's trainers. docs/reference/trainers.md is the manual."""
