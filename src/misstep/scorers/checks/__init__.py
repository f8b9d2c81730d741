"""The checks: programs that refute a step, and abstain wherever its text leaves room for doubt."""
