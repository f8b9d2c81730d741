"""What is fuzzed.

`check(data)` raises on a fault. `seeds()` are few enough for the test suite, `borrowed_seeds()`
come from the tests, and `mutator()` knows the structure of an input.
"""
