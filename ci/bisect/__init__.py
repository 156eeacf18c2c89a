"""Finding the commit that brought in a failure."""
