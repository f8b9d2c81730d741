"""Results as text for the terminal, and as the data of their pages."""
