"""Deciding which cells there are."""
