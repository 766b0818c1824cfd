"""On a worker's path, this makes the JPEG 2000 decoder crash or hang in C on chosen sizes."""

import ctypes

import imagecodecs

CRASHING_ROWS, HANGING_ROWS = 111, 222
_decode = imagecodecs.jpeg2k_decode


def _faulty(stream, out, **options):
    if len(out) == CRASHING_ROWS:
        ctypes.string_at(0)
    if len(out) == HANGING_ROWS:
        ctypes.PyDLL(None).sleep(1000)  # holds the interpreter's lock
    return _decode(stream, out=out, **options)


imagecodecs.jpeg2k_decode = _faulty
