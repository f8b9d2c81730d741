"""Testing a reward: `evaluate`, `calibrate`, `audit` and `watch`, and `agreement` among labels."""
