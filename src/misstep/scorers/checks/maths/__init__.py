"""The maths checks: rules that refute a calculation, a derivation or a fact about numbers."""
