"""Random changes to batches, made on the training device."""
