"""What a sheet of labels or outcomes says. `cemtrain import` and the node read it alike."""
