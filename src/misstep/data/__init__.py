"""Files in and out, grading answers, and the runner of long jobs."""
