"""Reinforcement learning on step rewards: what trainers share, and a reference loop."""
