"""Asking the real CMake."""
