"""Policies, which write the next steps of a trace: a language model, or a Python function."""
