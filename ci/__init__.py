"""Building a matrix of ROCm projects."""
