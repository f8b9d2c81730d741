"""What a row's columns mean: which hold the problem, the steps, the labels and the answer."""
