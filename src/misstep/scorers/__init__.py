"""Whatever judges steps: checks, PRMs, judges, rules and gold traces, and ways to combine them."""
