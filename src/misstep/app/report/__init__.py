"""The HTML report of scored traces and searches, for a browser or a notebook."""
