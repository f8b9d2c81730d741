"""The checks of an agent's tool calls, and the `results` scorer of what it reports from them."""
