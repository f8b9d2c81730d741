"""People's labels: their store, what goes into it, and what is exported from it."""
