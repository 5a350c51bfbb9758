"""Judging a case against the reference, and replaying, fuzzing and shrinking cases."""
