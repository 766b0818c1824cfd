"""A capture as a picture file."""

from io import BytesIO

from PIL import Image
from pydicom import dcmread


def as_png(capture_file: bytes) -> bytes:
    capture, png = dcmread(BytesIO(capture_file)), BytesIO()
    picture = Image.frombytes("RGB", (capture.Columns, capture.Rows), capture.PixelData)
    picture.save(png, "PNG", compress_level=1)
    return png.getvalue()
