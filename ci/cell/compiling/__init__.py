"""Running a build's steps under Ninja."""
