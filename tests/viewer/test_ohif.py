"""Results in a real viewer: from the node into Orthanc, and from there into OHIF."""

import os
from collections import Counter
from dataclasses import replace
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from cemnode.analysis.boxes import iou
from cemnode.phantom.anatomy import Lesion
from cemnode.phantom.study import Phantom, simulate_study, write_study
from cemnode.reports.wording import bpe_summary
from tests.support.browser import chromium
from tests.support.images import LE, REC, SMALL, anew
from tests.support.nodes import started
from tests.support.ohif import open_study
from tests.support.peers import free_port, orthanc, storescu, wait_for

BILATERAL = Phantom(
    seed=2, lesions=(Lesion("L"), Lesion("R", 20, 0.35, 0.3)), roles=(LE, REC), shape=(1425, 1197)
)
WINDOWS = {"width": 1366, "height": 680}, {"width": 1600, "height": 950}
SHOWN_IMAGE = "cornerstone.getEnabledElements()[0].viewport.getCurrentImageId()"
IS_RENDERED = "cornerstone.getEnabledElements()[0]?.viewport.viewportStatus == 'rendered'"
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
ON_SCREEN = """box => {
    const {viewport} = cornerstone.getEnabledElements()[0];
    const image = viewport.getCurrentImageId();
    const {left, top} = viewport.element.getBoundingClientRect();
    return [box.slice(0, 2), box.slice(2)].flatMap(corner => {
        const world = cornerstone.utilities.imageToWorldCoords(image, corner);
        const [x, y] = viewport.worldToCanvas(world);
        return [left + x, top + y];
    });
}"""
# What is left of a tile's name once the viewer has cut it off, less room for the ellipsis.
LEGIBLE = """name => {
    const range = document.createRange(), text = name.firstChild;
    const limit = name.getBoundingClientRect().right - 12;
    let end = text.length;
    range.setStart(text, 0);
    do range.setEnd(text, end); while (range.getBoundingClientRect().right > limit && --end);
    return range.toString();
}"""
# The brightest pixel of the image under each corner text and the cine bar, and anywhere.
COVERED = """() => {
    const canvas = document.querySelector('.cornerstone-canvas');
    const whole = canvas.getBoundingClientRect();
    const cine = document.querySelector('[data-cy=cine-player-play-pause]').parentElement;
    const brightest = element => {
        const {left, top, width, height} = element.getBoundingClientRect();
        const {data} = canvas.getContext('2d').getImageData(
            left - whole.left, top - whole.top, width || 1, height || 1
        );
        return data.reduce((most, value, n) => n % 4 == 3 ? most : Math.max(most, value), 0);
    };
    const overlays = [cine, ...document.querySelectorAll('.overlay-item')];
    return {under: overlays.map(brightest), anywhere: brightest(canvas)};
}"""


class Site:
    """A node that sends all that OHIF shows to an Orthanc."""

    def __init__(self, node, pacs, dist):
        self.node, self.pacs, self.dist = node, pacs, dist

    def send(self, *images):
        """To both, and wait until the result is in Orthanc."""
        whole = [image for image in images if "PixelData" in image]
        paths = write_study(whole, self.node.folder / "study")
        assert storescu(self.node.pacs_port, paths, called="PACS").returncode == 0
        self.node.send(*images)
        self.node.analysed()
        wait_for(lambda: not self.node.data.outbox.pending_destinations())

    def open(self, page, image, series):
        """Open the study of `image`, and in it the first series with this in its name."""
        page.set_default_timeout(120_000)
        open_study(page, self.dist, self.pacs.url, image.StudyInstanceUID)
        page.locator(".cornerstone-canvas").first.wait_for()
        page.wait_for_function(IS_RENDERED, polling=500)  # as a reader would
        page.get_by_text(series).first.dblclick()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    if not (dist := os.environ.get("CEMNODE_OHIF")):
        pytest.skip("CEMNODE_OHIF is not set; run make viewer")
    folder = tmp_path_factory.mktemp("site")
    pacs_port = free_port()
    to = {"outputs": ["sr", "heatmap", "seg"]}
    with (
        started(folder, 1, with_pacs=False, pacs_port=pacs_port, destinations=to) as node,
        orthanc(folder, pacs_port, node.port) as pacs,
    ):
        yield Site(node, pacs, Path(dist))


@pytest.fixture(scope="module")
def bilateral(site):
    """The REC images of a study with a cancer in each breast and an unreadable retake."""
    images = simulate_study(BILATERAL)
    site.send(*images, anew(images[-1], PixelData=None, AcquisitionDateTime="20250101091130"))
    return images[1::2]


@pytest.fixture
def page():
    with chromium() as page:
        page.set_viewport_size(WINDOWS[0])
        yield page


def screen(page):
    return np.asarray(Image.open(BytesIO(page.screenshot())).convert("RGB"), int)


def shows_boxed_lesion(page, image, truth):
    box = page.evaluate(DRAWN_BOX)
    if not box or f"/instances/{image.SOPInstanceUID}/" not in box["image"]:
        return False
    x0, y0, x1, y1 = map(round, box["screen"])
    shown = screen(page)[..., 2]  # blue leaves out the box and its labels
    inside, above = shown[y0:y1, x0:x1].mean(), shown[y0 - (y1 - y0) // 2 : y0, x0:x1].mean()
    return iou(np.array(box["stored"]), np.array(truth))[0] > 0.5 and inside > above + 20


def test_a_report_opens_on_the_strongest_mark_and_boxes_each_lesion(site, bilateral, page):
    result = site.node.result(bilateral[0])
    view, mark = result.marks_of(result.lesions[0])[0]
    site.open(page, bilateral[0], "cemnode report")
    yes = page.locator("[data-cy=yes-hydrate-btn]")
    yes.wait_for()
    wait_for(lambda: view.recombined_uid in (page.evaluate(SHOWN_IMAGE) or ""), 120)

    yes.click()
    drawn = page.locator(".svg-layer")
    label = f"v1 Lesion 1, {mark.diameter_mm:.0f} mm, suspicion {mark.score:.2f}"
    for text in (label, f"v1 {bpe_summary(result)}", "v1 Not assessed: L MLO +7 min"):
        drawn.get_by_text(text).wait_for()
    assert view.recombined_uid in page.evaluate(SHOWN_IMAGE)

    page.locator("[data-cy=trackedMeasurements-btn]").click()
    if folder := os.environ.get("CEMNODE_SCREENSHOTS"):
        page.wait_for_timeout(5000)
        page.screenshot(path=Path(folder, "ohif.png"))
    for image, position in zip(bilateral, BILATERAL.positions, strict=True):
        page.locator("[data-cy=data-row]", has_text=f" on {position}, suspicion").first.click()
        wait_for(partial(shows_boxed_lesion, page, image, BILATERAL.lesion_boxes(position)), 40)


def test_a_segmentation_is_laid_over_its_lesion(site, bilateral, page):
    (truth,) = BILATERAL.lesion_boxes(BILATERAL.positions[0])
    site.open(page, bilateral[0], "R CC cemnode outlines")
    page.locator("[data-cy=yes-hydrate-btn]").click()

    def is_overlaid():
        shown = screen(page)
        rows, columns = np.nonzero(shown[:, 300:, 0] > shown[:, 300:, 2] + 60)
        if not rows.size:
            return False
        yellow = columns.min() + 300, rows.min(), columns.max() + 300, rows.max()
        return iou(np.array(yellow), np.array([page.evaluate(ON_SCREEN, list(truth))]))[0] > 0.4

    wait_for(is_overlaid, 120)
    assert bilateral[0].SOPInstanceUID in page.evaluate(SHOWN_IMAGE)


def test_the_viewers_text_and_cine_bar_cover_nothing_of_a_sheet(site, bilateral, page):
    site.open(page, bilateral[0], "cemnode heat maps")
    page.locator("[data-cy=cine-player-play-pause]").wait_for()
    for number in (1, 2):
        page.get_by_text(f"({number}/5)").wait_for()
        for window in WINDOWS:
            page.set_viewport_size(window)
            page.wait_for_timeout(2000)  # it draws again some time after a resize
            wait_for(lambda: page.evaluate(COVERED)["anywhere"] > 200)
            under = page.evaluate(COVERED)["under"]
            assert len(under) >= 5
            assert max(under) == 0
        page.mouse.move(900, 500)
        page.mouse.wheel(0, 100)


def test_tiles_tell_versions_apart_and_a_report_without_marks_reads_plainly(site, page):
    images = simulate_study(replace(SMALL, lesions=(), roles=(REC,)))
    site.send(*images[:2])
    site.send(*images[2:])
    site.open(page, images[0], "v2 cemnode report")
    page.get_by_text("Left breast: no mark on L CC, L MLO").wait_for()
    text = page.locator("[data-cy=viewport-pane]").inner_text()
    lines, _ = text.split("Image Library", 1)
    assert "{0:1}" not in lines
    assert "BPE minimal in both breasts" in lines
    assert max(Counter(filter(None, lines.splitlines())).values()) == 1

    for kind in ("heat maps", "report"):
        old, new = (
            page.get_by_text(f"{start} cemnode {kind}").evaluate(LEGIBLE)
            for start in ("v1 INCOMPLETE", "v2")
        )
        assert old.startswith("v1 INCOMPLETE")
        assert new.startswith("v2 cemnode")
