"""The BPE classifier."""
