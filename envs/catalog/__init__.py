"""What is known about each distro."""
