"""Error injection: flawed traces with a known first error, made from correct ones."""
