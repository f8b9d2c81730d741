"""Agent runs: turns with tool calls, their results, and the tools that were offered."""
