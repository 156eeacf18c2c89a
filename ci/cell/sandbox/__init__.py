"""The environment that a cell runs in."""
