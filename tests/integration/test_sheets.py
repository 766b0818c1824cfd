"""What the heat-map sheets say and show."""

from concurrent.futures import Future
from dataclasses import replace

import cv2
import numpy as np
import pytest

from cemnode.analysis.bpe import enhancement_map
from cemnode.errors import WorkerDied
from cemnode.phantom.study import simulate_study
from cemnode.pipeline import tasks
from cemnode.reports.kinds import OutputKind
from cemnode.reports.render import drawing, panels
from cemnode.reports.wording import lesion_summary
from tests.support.images import REC, SMALL, anew, changed, parsed, retaken, with_pixels

HEATMAP = [OutputKind.HEATMAP]


@pytest.fixture
def lettered(pipeline, monkeypatch):
    """All the texts on the sheets of an analysis, which are drawn in this process."""
    texts = []
    lettering = drawing.lettering

    def recorded(text, *style):
        texts.append(text)
        return lettering(text, *style)

    def lettered(analysis):
        monkeypatch.setattr(drawing, "lettering", recorded)
        list(pipeline.build_job(analysis, HEATMAP, 1, ()).outputs(pipeline.models, print))
        return texts

    return lettered


def states(texts):
    """Each panel without a picture, as its caption and what stands in it."""
    known = "NOT ASSESSED", "NOT RECEIVED", "ONLY IN PARTS"
    return [f"{texts[n + 1]} {text}" for n, text in enumerate(texts) if text in known]


def test_the_summary_says_which_views_came_only_as_tiles(analyse, lettered, study):
    tiles = [changed(image, PartialView="YES") for image in (study[2], study[6])]
    assert states(lettered(analyse(*tiles, changed(study[11], PixelData=None)))) == [
        "R CC ONLY IN PARTS",
        "L CC ONLY IN PARTS",
        "R MLO NOT RECEIVED",
        "L MLO NOT ASSESSED",
        "L CC (partial view) NOT ASSESSED",
    ]


def test_an_unreadable_retake_has_a_panel_that_says_so(analyse, lettered, study):
    retake = anew(study[8], PixelData=None, AcquisitionDateTime="20250101091040")
    assert states(lettered(analyse(study[8], retake)))[-1] == "L CC +7 min NOT ASSESSED"


def test_lesions_are_numbered_and_have_le_close_ups_where_le_came(analyse, lettered, study):
    analysis = analyse(study[6], study[8], study[11])
    texts = lettered(analysis)
    (lesion,) = analysis.result.lesions
    assert lesion_summary(lesion) in texts
    assert texts.count("Lesion 1") == 4  # both views, on the summary and on their own sheets
    roles = [text.split(": ")[1] for text in texts if text.endswith((": REC", ": LE"))]
    assert roles == ["REC", "LE", "REC"]
    assert not any("benign" in text for text in texts)


def test_repeated_views_hang_under_their_first_ones_on_a_sheet_that_stays_low(
    analyse, pipeline, lettered, study
):
    first = study[2::3]
    analysis = analyse(*first, *(retaken(x, AcquisitionDateTime="20250101091100") for x in first))
    captions = [text.split(":")[0] for text in lettered(analysis) if ": score " in text]
    assert [caption.split(" +")[0] for caption in captions] == 2 * [
        "R CC",
        "L CC",
        "R MLO",
        "L MLO",
    ]
    summary = parsed(pipeline.build(analysis, HEATMAP)[0])
    assert summary.Rows < 1150


def test_the_line_to_a_label_passes_no_other_lesion():
    square = np.array([(0, 0), (20, 0), (20, 20), (0, 20)], np.int32)
    corners = [(x, y) for y in (90, 300) for x in (30, 90)]
    leaders = panels.leaders([[square + np.int32(corner)] for corner in corners], 250, 450)
    assert len({end for _, end in leaders}) == 4
    for own, (start, end) in zip(corners, leaders, strict=True):
        assert [c for c in corners if cv2.clipLine((*c, 21, 21), start, end)[0]] == [own]


def transposed(image):
    directions = list(image.PatientOrientation)[::-1]
    return with_pixels(image, image.pixel_array.T, PatientOrientation=directions)


def test_close_ups_show_the_lesion_the_same_however_the_image_is_stored(analyse, pipeline, study):
    def close_ups(*images):
        job = pipeline.build_job(analyse(*images), HEATMAP, 1, ())
        return [job.contents.close_ups[image.SOPInstanceUID][0].astype(int) for image in images]

    usual = close_ups(study[8], study[6])
    assert usual[0][80:144, 80:144].mean() > usual[0][:30].mean() + 40
    for one, other in zip(usual, close_ups(*map(transposed, (study[8], study[6]))), strict=True):
        assert np.abs(one - other).mean() < 3


def test_only_marked_views_are_read_again_and_only_for_sheets(analyse, pipeline, study):
    analysis = analyse(*study[:3], *study[6:9])
    read = pipeline.build_job(analysis, HEATMAP, 1, ()).contents.close_ups
    assert set(read) == {study[6].SOPInstanceUID, study[8].SOPInstanceUID}
    assert not pipeline.build_job(analysis, [OutputKind.SR], 1, ()).contents.close_ups


def test_a_damaged_le_image_costs_only_its_close_up(analyse, lettered, study):
    texts = lettered(analyse(changed(study[6], PixelData=b"\0\0"), study[8]))
    assert texts.count("cannot be shown") == texts.count("10 mm") == 1


def test_a_decoder_that_dies_on_close_ups_costs_no_sheet(analyse, pipeline, study, monkeypatch):
    analysis = analyse(study[6], study[8])
    death = Future()
    death.set_exception(WorkerDied("crashed"))
    submit = pipeline.workers.submit
    monkeypatch.setattr(
        pipeline.workers,
        "submit",
        lambda task, *given: death if task is tasks.close_ups else submit(task, *given),
    )
    assert len(pipeline.build(analysis, HEATMAP)) == 2


def bpe_map(view):
    return enhancement_map(view.image.maps.bpe, view.result.bpe, view.image.maps.picture)


@pytest.mark.parametrize("level", ["moderate", "marked"])
def test_the_bpe_map_lies_on_the_enhancement_and_spares_fat_and_skin(analyse, level):
    plain = replace(SMALL, lesions=(), roles=(REC,), positions=SMALL.positions[3:])
    enhanced = replace(plain, bpe=level)
    (view,) = analyse(*simulate_study(enhanced)).views
    drawn = bpe_map(view)
    one, other = (each.anatomy(plain.positions[0]) for each in (enhanced, plain))

    def like_the_map(field):
        cropped = view.image.maps.frame.crop(cv2.resize(field, plain.shape[::-1]))
        return cv2.resize(cropped, drawn.shape[::-1], interpolation=cv2.INTER_AREA)

    added = like_the_map(one.recombined - other.recombined)
    fat_and_skin = (like_the_map(one.inside) > 0.5) & (added < 1)
    assert drawn[added > added.max() / 2].mean() > 0.4
    assert drawn[fat_and_skin].mean() < 0.03


def test_the_bpe_map_of_a_minimal_breast_is_quiet(analyse, study):
    (view,) = analyse(study[2]).views
    assert bpe_map(view).max() < 0.1
