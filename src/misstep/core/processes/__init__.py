"""Other processes: workers for jobs, calls that can be killed, and the sandbox."""
