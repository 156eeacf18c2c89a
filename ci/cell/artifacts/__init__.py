"""Packaging a build into artifacts that are proved in a clean environment."""

from ci.cell.artifacts.making import require_packaging
from ci.cell.artifacts.package_stage import package

__all__ = ["package", "require_packaging"]
