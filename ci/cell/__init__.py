"""Taking one cell through its stages."""
