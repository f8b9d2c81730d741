"""Reading, evaluating and comparing mathematical expressions."""
