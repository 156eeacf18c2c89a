"""Reading which GPU targets a binary holds, without any ROCm tool."""
