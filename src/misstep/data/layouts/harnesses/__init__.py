"""The files that evaluation harnesses, trainers and batch APIs write."""
