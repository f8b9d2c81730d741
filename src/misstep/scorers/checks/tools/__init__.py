"""Scorers of an agent's tool calls and what it makes of their results."""
