"""Turning findings into commands that fix them."""
