"""Diagnosing what is wrong with a ROCm build."""
