"""Rounds of search, labelling, training a PRM, improving the policy and evaluating both."""
