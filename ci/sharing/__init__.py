"""Compiling a source without device code once for all GPU targets."""
