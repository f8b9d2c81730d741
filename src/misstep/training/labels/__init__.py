"""The methods that make step labels, and the layouts in which the labels are written."""
