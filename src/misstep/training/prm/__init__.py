"""The `train` job, which trains a process reward model (PRM) on labelled traces."""
