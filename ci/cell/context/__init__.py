"""What every stage of a running cell is given."""
