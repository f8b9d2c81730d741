"""The `flywheel` job: rounds of search, labelling, PRM training, RL and evaluation."""
