"""Process reward models: their layouts, heads and checkpoints."""
