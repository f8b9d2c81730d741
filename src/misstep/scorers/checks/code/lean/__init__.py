"""Lean 4 proofs."""
