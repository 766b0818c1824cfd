"""The figures of a BPE classifier."""
