"""Checking all that a change affects."""
