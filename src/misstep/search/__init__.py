"""Getting better answers: search guided by step scores, and selection among finished solutions."""
