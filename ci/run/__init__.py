"""Carrying out a plan, cell by cell."""
