"""Turning an environment's definition into something that can be run."""
