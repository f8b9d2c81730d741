"""Fit a scorer's numbers to labels, and measure the fit on other problems."""
