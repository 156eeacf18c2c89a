"""What each environment is made of."""
