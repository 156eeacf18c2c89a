"""Asking a running environment what it can offer a build."""
