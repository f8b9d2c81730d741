"""Making step labels, and writing them in the layouts that trainers and benchmarks read."""
