"""The variant `deps`: building what a tree's requirements.txt lists, as upstream's images do."""

from ci.cell.deps.prefixes import dependency_prefixes

__all__ = ["dependency_prefixes"]
