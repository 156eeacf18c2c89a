"""The ways to run a program in an environment."""
