"""Reading and writing files, grading answers, and the runner of long jobs."""
