"""Python steps: reading them, and running them in the sandbox."""
