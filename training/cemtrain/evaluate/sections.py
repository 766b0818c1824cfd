"""The parts of a page of results, and what their pictures share."""

import base64
from dataclasses import dataclass, field
from io import BytesIO

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from cemnode.analysis.boxes import Boxes
from cemtrain.pages import Table

LESION_COLOUR = "deepskyblue"


@dataclass(frozen=True)
class Section:
    """A heading, a note on how to read it, and a table, a picture or both."""

    title: str
    note: str = ""
    table: Table = field(default_factory=dict)
    figure: Figure | None = None

    @property
    def picture(self) -> str:
        """The figure as a data URL; empty if there is none."""
        if self.figure is None:
            return ""
        return "data:image/png;base64," + base64.b64encode(as_png(self.figure)).decode()


def as_png(figure: Figure) -> bytes:
    """The content of a PNG file."""
    figure.savefig(buffer := BytesIO(), format="png")
    return buffer.getvalue()


def draw_boxes(axes: Axes, boxes: Boxes, colour: str, style: str = "solid") -> None:
    """Draw x0, y0, x1, y1 boxes over the picture in `axes`."""
    for x0, y0, x1, y1 in boxes:
        axes.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, fill=False, color=colour, ls=style))
