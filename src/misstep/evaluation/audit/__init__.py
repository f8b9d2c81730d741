"""Change real traces in controlled ways, and measure how a reward moves."""
