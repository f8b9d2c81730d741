"""Training process reward models."""
