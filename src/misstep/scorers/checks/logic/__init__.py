"""Statements of a trace that cannot all be true."""
