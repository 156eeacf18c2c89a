"""Getting the source tree that a cell builds."""
