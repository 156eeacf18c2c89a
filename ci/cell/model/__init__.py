"""What CMake or Ninja has recorded about a configured build."""
