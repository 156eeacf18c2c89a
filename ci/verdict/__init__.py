"""Whose failure is it? Results beside those of the merge base, and what they mean for a run."""
