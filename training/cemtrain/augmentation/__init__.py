"""Random changes to batches. Nothing here reads a value back, so a GPU never waits."""
