"""Finding a CMake command that configures the tree."""
