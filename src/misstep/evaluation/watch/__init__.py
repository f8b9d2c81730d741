"""Compare a reward with an independent verifier while a policy trains."""
