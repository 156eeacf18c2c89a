"""The definitions of distros and environments."""
