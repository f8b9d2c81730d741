"""The reward server, which gives scores, advantages and rewards over HTTP."""
