"""The user's rules for what a policy may do and write. docs/reference/rules.md has the format."""
