"""Coq proofs, sentence by sentence."""
