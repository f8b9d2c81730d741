"""The one runner of long jobs: streaming, resuming, worker processes and Ray."""
