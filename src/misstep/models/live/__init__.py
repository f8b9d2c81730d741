"""A causal transformers model in memory as a `TokenModel`, while its weights may be changing."""
