"""Packaging a build into artifacts that are proved in a clean environment."""
