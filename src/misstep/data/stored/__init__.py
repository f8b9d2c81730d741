"""The formats that Misstep writes, each with a format version."""
