"""The page on which people label steps, and its server."""
