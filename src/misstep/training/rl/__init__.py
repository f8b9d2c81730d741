"""The reference loop for reinforcement learning on step rewards."""
