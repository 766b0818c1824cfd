"""A capture as a picture file."""

from io import BytesIO

import imagecodecs
import numpy as np
from pydicom import dcmread


def as_png(capture_file: bytes) -> bytes:
    """The picture in one of the node's own Secondary Capture files, as a PNG file."""
    capture = dcmread(BytesIO(capture_file))
    picture = np.ndarray((capture.Rows, capture.Columns, 3), np.uint8, capture.PixelData)
    return bytes(imagecodecs.png_encode(picture, level=1, filter=imagecodecs.PNG.FILTER.SUB))
