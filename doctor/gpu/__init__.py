"""The state of a machine's GPUs."""
