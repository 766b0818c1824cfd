"""Neither the display window nor the other breast changes what the node says of a breast."""

import json
import shutil

import cv2
import numpy as np
import pytest

from cemnode.analysis.bundle import released_bundle
from cemnode.analysis.models import Models
from cemnode.config import Config
from cemnode.errors import UnusableImage
from cemnode.imaging.channels import Channels
from cemnode.imaging.intensity import TEXTURE_GREY, Intensity, fine_texture
from cemnode.imaging.raster import Raster
from cemnode.phantom.anatomy import Lesion
from cemnode.phantom.mammogram import Exposure, mammogram
from cemnode.phantom.study import Phantom, simulate_study, write_study
from cemnode.pipeline.files import ImageFile
from cemnode.pipeline.study import open_pipeline
from tests.support.images import LE, REC, SMALL, changed, picture_of

# The widths are 0.55 to 1.45 times the usual 511.
WINDOWS = [
    {"WindowCenter": 2080, "WindowWidth": 281},
    {"WindowCenter": 2230, "WindowWidth": 741},
    {"WindowCenter": 2080, "WindowWidth": 281, "VOILUTFunction": "SIGMOID"},
    {"WindowCenter": 2200, "WindowWidth": 741, "VOILUTFunction": "SIGMOID"},
]


@pytest.fixture(params=["phantom", "P287_L_CM_MLO", "P226_L_CM_CC"])
def image(request, study):
    if request.param == "phantom":
        return study[8]
    folder = request.getfixturevalue("shared") / "cdd-cesm" / "Subtracted images of CDD-CESM"
    real = cv2.imread(str(folder / f"{request.param}.png"), cv2.IMREAD_GRAYSCALE)
    grey = np.pad(cv2.resize(real, (600, 1040)), ((60, 70), (0, 300)))
    return mammogram(grey, REC, Exposure("Test", "L", "CC"))


def test_the_same_stored_values_score_the_same_under_any_window(analyse, image):
    (usual,) = analyse(image).result.views
    for window in WINDOWS:
        (view,) = analyse(changed(image, **window)).result.views
        assert view.score == pytest.approx(usual.score, abs=0.02), window
        assert view.bpe.mean_grade == pytest.approx(usual.bpe.mean_grade, abs=0.05), window


@pytest.mark.parametrize("gain", [0.6, 1.3])
def test_both_channels_are_scaled_by_their_own_pixels(study, gain):
    def planes(gain):
        levels = np.arange(256, dtype=np.float32)
        rasters = [Raster(picture_of(study[n]), levels * gain, linear=levels * 3) for n in (8, 6)]
        return Channels.cut(*rasters).planes([LE, REC], Intensity.TEXTURE, (512, 512))

    usual = planes(1)
    assert np.abs(planes(gain).astype(int) - usual).mean() < 0.1
    assert fine_texture(usual[1].astype(np.float32), usual[1] > 0) == pytest.approx(
        TEXTURE_GREY, rel=0.05
    )


def test_a_breast_without_texture_is_refused_and_not_read_as_normal(study):
    flat = Raster.from_picture(np.where(picture_of(study[8]), 60, 0).astype(np.uint8))
    with pytest.raises(UnusableImage, match="no texture"):
        Channels.cut(flat).scaled(REC, Intensity.TEXTURE)


@pytest.fixture
def stored_bundle(tmp_path):
    """A manifest of format 2 that lets the other breast count."""
    folder = shutil.copytree(released_bundle("detector"), tmp_path / "bundle")
    manifest = json.loads((folder / "manifest.json").read_text())
    for key in ("intensity", "maps", "descriptors", "cannot_assess"):
        manifest.pop(key, None)
    manifest["format_version"] = 2
    manifest["fusion"] = {"other_views": 0.5, "other_breast": 0.3, "usual_logit": -2.0865}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def test_a_cancer_scores_the_same_whatever_the_other_breast_holds(
    stored_bundle, pipeline, tmp_path
):
    def right_breast(pipeline, *lesions):
        faint = Lesion("R", 12, strength=35)
        phantom = Phantom(3, "mild", (faint, *lesions), roles=(REC,), shape=SMALL.shape)
        paths = write_study(simulate_study(phantom), tmp_path / str(len(lesions)))
        result = pipeline.analyse([ImageFile.read(path) for path in paths]).result
        assert bool(result.views_of("L")[0].marks) == bool(lesions)
        findings = [finding for view in result.views_of("R") for finding in view.findings]
        return [each.model_dump(exclude={"lesion"}) for each in findings]  # numbered over the study

    with open_pipeline(Config(models={"detector": stored_bundle}, limits={"workers": 1})) as old:
        for each in (pipeline, old):
            assert right_breast(each) == right_breast(each, Lesion("L"))


def test_a_stored_bundle_keeps_its_preprocessing_and_quotes_no_void_figure(stored_bundle):
    detector = Models.read(stored_bundle).detector
    assert detector.manifest.intensity is Intensity.WINDOW
    assert detector.manifest.fusion.other_views == 0.5
    assert (detector.manifest.operating_point, detector.manifest.measured) == (None, {})
    assert "no longer hold" in detector.card()
    assert "AUROC" not in detector.card()


def test_a_mark_has_an_outline_around_its_lesion_and_other_findings_have_none(analyse, study):
    (view,) = analyse(study[8]).result.views
    (truth,) = SMALL.lesion_boxes(SMALL.positions[2])
    points = np.concatenate(view.marks[0].outline)
    assert [*points.min(axis=0), *points.max(axis=0)] == pytest.approx(truth, abs=12)
    assert not any(finding.outline for finding in view.findings if not finding.reported)
