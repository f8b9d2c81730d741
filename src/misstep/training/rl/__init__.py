"""The `rl` job: a short reference loop for reinforcement learning on step rewards."""
