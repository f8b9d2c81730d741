"""The search methods, one to a module."""
