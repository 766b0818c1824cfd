"""Results in a real viewer: from the node into Orthanc, and from there into OHIF."""

import os
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cemnode.analysis.boxes import iou
from cemnode.cli.serve import running
from cemnode.config import read_config
from cemnode.phantom.anatomy import Lesion
from cemnode.phantom.study import Phantom, simulate_study, write_study
from tests.support.browser import chromium
from tests.support.images import LE, REC
from tests.support.ohif import open_study
from tests.support.peers import free_port, orthanc, storescu, wait_for, write_config

BILATERAL = Phantom(
    seed=1, lesions=(Lesion("L"), Lesion("R", 26, 0.35, 0.3)), roles=(LE, REC), shape=(1425, 1197)
)
DRAWN_BOX = """() => {
    const rect = document.querySelector('.svg-layer rect[data-id]');
    if (!rect) return null;
    const {viewport} = cornerstone.getEnabledElement(rect.closest('[data-viewport-uid]'));
    const image = viewport.getCurrentImageId(), {x, y, width, height} = rect.getBBox();
    const stored = [[x, y], [x + width, y + height]].flatMap(
        corner => cornerstone.utilities.worldToImageCoords(image, viewport.canvasToWorld(corner))
    );
    const {left, top, right, bottom} = rect.getBoundingClientRect();
    return {image, stored, screen: [left, top, right, bottom]};
}"""


@pytest.fixture
def opened(tmp_path):
    """Send images through the node and Orthanc, and give the page on which OHIF has them open."""
    if not (dist := os.environ.get("CEMNODE_OHIF")):
        pytest.skip("CEMNODE_OHIF is not set; run make viewer")
    pacs_port = free_port()
    config = read_config(write_config(tmp_path, 0, pacs_port, quiet_seconds=0.5))
    with (
        running(config) as (node, _),
        orthanc(tmp_path, pacs_port, node.port) as pacs,
        chromium() as page,
    ):

        def opened(images):
            paths = write_study(images, tmp_path / "study")
            assert storescu(pacs_port, paths, called="PACS").returncode == 0
            assert storescu(node.port, paths).returncode == 0
            outputs = 2 + sum("SUBTRACTION" in image.ImageType for image in images)
            wait_for(lambda: len(pacs("/instances")) == len(images) + outputs)
            page.set_default_timeout(120_000)
            open_study(page, Path(dist), pacs.url, images[0].StudyInstanceUID)
            page.locator(".cornerstone-canvas").first.wait_for()
            return page

        yield opened


def screen(page):
    return Image.open(BytesIO(page.screenshot())).convert("RGB")


def shows_boxed_lesion(page, image, truth):
    box = page.evaluate(DRAWN_BOX)
    if not box or f"/instances/{image.SOPInstanceUID}/" not in box["image"]:
        return False
    x0, y0, x1, y1 = map(round, box["screen"])
    shown = np.asarray(screen(page))[..., 2]  # blue leaves out the green box and its label
    inside, above = shown[y0:y1, x0:x1].mean(), shown[y0 - (y1 - y0) // 2 : y0, x0:x1].mean()
    return iou(np.array(box["stored"]), np.array(truth))[0] > 0.5 and inside > above + 20


def test_each_box_is_drawn_on_its_lesion_in_its_image(opened):
    images = simulate_study(BILATERAL)
    page = opened(images)
    page.get_by_text("cemnode report").dblclick()
    page.locator("[data-cy=yes-hydrate-btn]").click()
    page.locator("[data-cy=trackedMeasurements-btn]").click()
    for image, position in zip(images[1::2], BILATERAL.positions, strict=True):
        page.locator("[data-cy=data-row]", has_text=f"{position}: suspicion score").first.click()
        wait_for(partial(shows_boxed_lesion, page, image, BILATERAL.lesion_boxes(position)), 40)
    if folder := os.environ.get("CEMNODE_SCREENSHOTS"):
        page.screenshot(path=Path(folder, "ohif.png"))


def test_a_report_without_marks_is_shown_as_text_and_the_captures_in_colour(opened, study):
    page = opened(study[1:3])
    page.get_by_text("cemnode report").dblclick()
    page.get_by_text("Left breast: NOT ASSESSED. Right breast: no mark on R CC").wait_for()

    def yellow_pixels():
        red, green, blue = np.asarray(screen(page))[50:, 300:].astype(int).transpose(2, 0, 1)
        return ((red > 150) & (green > 150) & (blue < 90)).sum()

    assert yellow_pixels() == 0
    page.get_by_text("cemnode heat map").dblclick()
    wait_for(lambda: yellow_pixels() > 200)
