"""Deciding whose failure it is."""
