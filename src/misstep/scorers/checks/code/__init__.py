"""The checks of steps that hold Python, or a proof in Coq or Lean."""
