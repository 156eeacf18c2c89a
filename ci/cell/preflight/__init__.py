"""Asking the doctor whether the environment can build the project."""
