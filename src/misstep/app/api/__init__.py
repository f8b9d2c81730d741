"""The Python functions that `misstep` exports. Each imports its job only when it is called."""
