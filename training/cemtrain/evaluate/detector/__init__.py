"""The figures of a detector."""
