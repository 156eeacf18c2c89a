"""Asking a running environment what it has."""
