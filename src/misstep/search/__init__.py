"""Search guided by step scores, and selection among finished solutions."""
