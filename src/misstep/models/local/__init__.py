"""A transformers causal model on this machine, as a language model."""
