"""Choosing what a cell builds."""
