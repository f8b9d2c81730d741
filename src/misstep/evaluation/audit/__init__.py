"""The `audit` job: edit real traces in controlled ways, and measure how a reward moves."""
