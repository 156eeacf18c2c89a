"""The variant `deps`: building what a tree's requirements.txt lists, as upstream's images do."""
