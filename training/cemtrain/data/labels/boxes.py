"""A box in a row of a sheet, in whichever columns it is spelled."""

from cemnode.evaluation.sheets.headings import Field
from cemnode.evaluation.sheets.records import Record, read_number
from cemnode.imaging.frame import Shape
from cemtrain.data.dataset import Polygon
from cemtrain.data.drawings.shapes import rectangle

BOX_FIELDS = (
    *(Field.X0, Field.Y0, Field.X1, Field.Y1, Field.X2, Field.Y2),
    *(Field.X_CENTRE, Field.Y_CENTRE, Field.WIDTH, Field.HEIGHT),
)


def read_box(record: Record, shape: Shape) -> Polygon:
    """The corners of the row's box in an image of this shape. Raises `SheetError`."""
    expected = "a number from 0 up, without a thousands separator"
    given = [record.value(field, read_number, expected) for field in BOX_FIELDS]
    x0, x1 = _extent(record, given[0::2], shape[1])
    y0, y1 = _extent(record, given[1::2], shape[0])
    if not (x0 >= 0 and y0 >= 0 and x0 < x1 - 1 < shape[1] and y0 < y1 - 1 < shape[0]):
        raise record.error(
            f"a box goes from its top left to its bottom right, within {shape[1]} by {shape[0]} "
            "pixels"
        )
    return rectangle(x0, y0, x1, y1)


def _extent(record: Record, given: list[float | None], limit: int) -> tuple[float, float]:
    """Along one axis, from the cells for x0, x1, x2, centre and width."""
    *edges, centre, size = given
    match [edge for edge in edges if edge is not None], centre, size:
        case [start, end], None, _:
            # Beside corners, a width is that of the box or of the image.
            if size is None or size == limit or abs(end - start - size) <= 1:
                return start, end
            raise record.error("its width or height is neither that of its box nor of its image")
        case [start], None, float(size):
            return start, start + size
        case [], float(centre), float(size):
            return centre - size / 2, centre + size / 2
    raise record.error("a box needs two corners, or a corner or its centre with width and height")
