"""A build folder that gives the same result whether it is new or used."""
