"""The environments in which everything runs."""

__version__ = "0.1.0"
