"""A data set from what a node's evaluation has kept."""
