"""What each `cemtrain` command does with its arguments."""

DEFAULT_SERVING = ([1], [0, 0], False)  # scales, fusion and whether grades are calibrated
