"""The jobs that score files, filter scored rows and draft rubrics, with their configs."""
