"""Labels, preference pairs, training a reward model, and the reference RL loop."""
