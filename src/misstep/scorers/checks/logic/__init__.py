"""The logic check, which finds statements of a trace that cannot all be true. Experimental."""
