"""Working with the saved description of another machine."""
