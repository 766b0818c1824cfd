"""The data set: its importers and checks, and the augmented batches that networks see."""
