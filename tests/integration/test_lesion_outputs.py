"""Lesions in the reports, the presentation states and the segmentations."""

from dataclasses import replace

import cv2
import highdicom as hd
import numpy as np
import pytest

from cemnode.analysis.results import LesionType
from cemnode.cli.main import main
from cemnode.phantom.anatomy import Lesion
from cemnode.phantom.study import simulate_study, write_study
from cemnode.pipeline.files import ImageFile
from cemnode.reports.kinds import OutputKind
from cemnode.study.rejection import RejectionNote
from tests.support import validators
from tests.support.images import REC, SMALL, changed, parsed, retaken

LEFT = Lesion("L"), Lesion("L", 18, depth=0.3, height=0.4, outward=-0.3)


@pytest.fixture(scope="module")
def analysis(pipeline, tmp_path_factory):
    """Two left masses on three views, one on R CC alone, and an R MLO that is not assessed."""
    # The number of pixels is odd, so the second segment of an image starts inside a byte.
    phantom = replace(SMALL, lesions=(*LEFT, Lesion("R")), roles=(REC,), shape=(713, 599))
    r_cc, r_mlo, l_cc, l_mlo = simulate_study(phantom)
    delayed = retaken(l_cc, AcquisitionDateTime="20250101091100")
    images = [r_cc, changed(r_mlo, PixelData=None), l_cc, l_mlo, delayed]
    paths = write_study(images, tmp_path_factory.mktemp("lesions"))
    analysis = pipeline.analyse(list(map(ImageFile.read, paths)))
    lesions = analysis.result.lesions
    assert sorted(len(lesion.views) for lesion in lesions) == [1, 3, 3]
    masses = tuple(lesion.model_copy(update={"type": LesionType.MASS}) for lesion in lesions)
    return replace(analysis, result=analysis.result.model_copy(update={"lesions": masses}))


def build(pipeline, analysis, kind):
    return [parsed(output) for output in pipeline.build(analysis, [kind], version=3)]


def named(item, code):
    """The content items below `item` with this concept name, at any depth."""
    for child in item.get("ContentSequence", []):
        if any(name.CodeValue == code for name in child.get("ConceptNameCodeSequence", [])):
            yield child
        yield from named(child, code)


def closed(mark):
    return [np.array([*part, part[0]]) for part in mark.outline]


def without_outlines(analysis):
    """As a detector without an outline map gives it."""
    bare = dict.fromkeys(("outline", "long_axis", "diameter_mm"))
    views = tuple(
        view.model_copy(update={"findings": [f.model_copy(update=bare) for f in view.findings]})
        for view in analysis.result.views
    )
    return replace(analysis, result=analysis.result.model_copy(update={"views": views}))


def test_the_report_ties_marks_to_their_lesions_and_measures_them(pipeline, analysis):
    (report,) = build(pipeline, analysis, OutputKind.SR)
    content = hd.sr.Comprehensive3DSR.from_dataset(report).content
    groups = content.get_planar_roi_measurement_groups()
    found = {
        (
            group.tracking_identifier,
            group.roi.ContentSequence[0].referenced_sop_instance_uid,
            *(each.value for each in group.get_measurements()[:3]),
        )
        for group in groups
    }
    result = analysis.result
    assert found == {
        (
            f"Lesion {lesion.number}",
            view.recombined_uid,
            round(mark.score, 3),
            mark.diameter_mm,
            lesion.nipple_distance_mm,
        )
        for lesion in result.lesions
        for view, mark in result.marks_of(lesion)
    }
    assert len({group.tracking_uid for group in groups}) == len(found) == 7
    assert {each.value.value for each in groups[0].get_qualitative_evaluations()} >= {"MASS"}


def test_a_new_version_shares_no_tracking_uid_with_the_old(pipeline, analysis):
    reports = (parsed(pipeline.build(analysis, [OutputKind.SR], n)[0]) for n in (1, 2))
    old, new = ({each.UID for each in named(report, "112040")} for report in reports)
    assert len(old | new) == 14


def test_a_lesions_label_points_at_its_box_from_the_edge_of_the_breast(pipeline, analysis):
    (report,) = build(pipeline, analysis, OutputKind.SR)
    arrows = {}
    for label in named(report, "VIEWER_LABEL"):
        _, comment, arrow = label.ContentSequence
        uid = arrow.ContentSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID
        arrows[uid, comment.TextValue.split(",")[0]] = arrow.GraphicData
    for view in analysis.views:
        frame = view.image.maps.frame
        for mark in view.result.marks:
            expected = [*mark.box[:2], frame.left + frame.width, mark.box[1]]
            arrow = arrows[view.result.recombined_uid, f"v3 Lesion {mark.lesion}"]
            assert arrow == pytest.approx(expected)


def test_the_cad_report_has_one_feature_per_lesion(pipeline, analysis):
    (report,) = build(pipeline, analysis, OutputKind.CAD_SR)
    result = analysis.result
    for lesion, impression in zip(result.lesions, named(report, "111034"), strict=True):
        marks = [mark for _, mark in result.marks_of(lesion)]
        _, feature = impression.ContentSequence
        is_composite = feature.ConceptNameCodeSequence[0].CodeValue == "111015"
        assert is_composite == (len(marks) > 1)
        assert {each.TextValue for each in named(feature, "112039")} == {f"Lesion {lesion.number}"}
        for mark, outline in zip(marks, named(feature, "111041"), strict=True):
            assert outline.GraphicData == pytest.approx(closed(mark)[0].ravel().tolist())


def test_presentation_states_hold_the_outlines_with_lesion_and_version(pipeline, analysis):
    views = {view.recombined_uid: view for view in analysis.result.views}
    for state in build(pipeline, analysis, OutputKind.GSPS):
        layer = state.GraphicAnnotationSequence[0]
        view = views.pop(layer.ReferencedImageSequence[0].ReferencedSOPInstanceUID)
        lines = [line for mark in view.marks for line in closed(mark)]
        for line, drawn in zip(lines, layer.GraphicObjectSequence, strict=True):
            assert drawn.GraphicData == pytest.approx(line.ravel().tolist())
        for mark, label in zip(view.marks, layer.TextObjectSequence, strict=True):
            assert label.UnformattedTextValue.startswith(f"v3 Lesion {mark.lesion}, ")
    assert not views


def test_segments_fill_the_outlines_and_an_unassessed_view_has_none(pipeline, analysis):
    (report,) = build(pipeline, analysis, OutputKind.SR)
    tracked = {each.UID for each in named(report, "112040")}
    segmentations = build(pipeline, analysis, OutputKind.SEG)
    assert len({each.SeriesInstanceUID for each in segmentations}) == 4
    for view, segmentation in zip(analysis.result.views, segmentations, strict=True):
        assert segmentation.SourceImageSequence[0].ReferencedSOPInstanceUID == view.recombined_uid
        assert "Not assessed: R MLO" in segmentation.ImageComments
        masks = segmentation.pixel_array.reshape(-1, 713, 599)
        for mark, mask, segment in zip(
            view.marks, masks, segmentation.SegmentSequence, strict=True
        ):
            assert (segment.TrackingID, segment.TrackingUID in tracked) == (
                f"Lesion {mark.lesion}",
                True,
            )
            shape = cv2.moments(np.float32(mark.outline[0]))
            centre = np.argwhere(mask).mean(axis=0)[::-1] + 0.5
            assert centre == pytest.approx(
                np.divide((shape["m10"], shape["m01"]), shape["m00"]), abs=0.5
            )
            assert mask.sum() == pytest.approx(shape["m00"], rel=0.1)


def test_marks_without_outlines_go_out_as_boxes_that_say_so(pipeline, analysis):
    outputs = pipeline.build(without_outlines(analysis), list(OutputKind))
    assert {output.kind for output in outputs} == set(OutputKind)
    by_name = {output.name: parsed(output) for output in outputs}
    assert not list(named(by_name["sr"], "103339001"))
    assert {len(each.GraphicData) for each in named(by_name["cad_sr"], "111041")} == {10}
    (segment,) = by_name["seg-1"].SegmentSequence
    assert segment.SegmentLabel.endswith("(box, not outline)")
    assert "mm" not in segment.SegmentLabel


def test_marks_of_one_lesion_in_one_view_share_a_label_a_size_and_a_segment(pipeline, analysis):
    view = next(view for view in analysis.views if len(view.result.marks) == 2)
    findings = [f.model_copy(update={"lesion": f.lesion and 1}) for f in view.result.findings]
    joined = view.result.model_copy(update={"findings": findings})
    result = analysis.result.model_copy(update={"views": (joined,)})
    analysis = replace(analysis, views=[replace(view, result=joined)], result=result)
    outputs = {each.name: parsed(each) for each in pipeline.build(analysis, list(OutputKind))}

    points = np.concatenate([mark.outline[0] for mark in joined.marks])
    points *= view.view.recombined.spacing_mm[::-1]
    across = np.linalg.norm(points[:, None] - points, axis=-1).max()
    label = f"v1 Lesion 1, {across:.0f} mm, suspicion {joined.score:.2f}"
    layer = outputs["gsps-1"].GraphicAnnotationSequence[0]
    assert [each.UnformattedTextValue for each in layer.TextObjectSequence] == [label]
    assert [each.SegmentLabel for each in outputs["seg-1"].SegmentSequence] == [label]
    assert cv2.connectedComponents(outputs["seg-1"].pixel_array)[0] == 3  # with the background
    assert [each.TextValue for each in named(outputs["sr"], "121106")].count(label) == 1
    assert len(list(named(outputs["sr"], "125007"))) == 2
    closeups = pipeline.build_job(analysis, [OutputKind.HEATMAP], 1, ()).contents.close_ups
    assert len(closeups[joined.recombined_uid]) == 1


def test_outputs_with_several_lesions_and_views_are_valid(pipeline, analysis, tmp_path):
    kinds = OutputKind.SR, OutputKind.CAD_SR, OutputKind.SEG
    for output in pipeline.build(analysis, kinds):
        path = tmp_path / output.name
        path.write_bytes(output.content)
        assert validators.dciodvfy(path) == [], output.name
        if output.kind is not OutputKind.SEG:
            assert validators.dsrdump(path) == validators.pixelmed(path) == [], output.name


def test_a_destination_of_segmentations_gets_each_version_and_the_withdrawal(start, study):
    node = start(0.2, destinations={"outputs": ["seg"], "rejection_notes": True})

    def arrived(modality):
        objects = [each for each in node.settled() if each.Modality == modality]
        return sorted(objects, key=lambda each: each.SeriesDescription)

    node.send(study[8])
    (first,) = arrived("SEG")
    node.send(study[2], study[5], study[11])
    _, *second = arrived("SEG")
    assert [each.SeriesDescription[:8] for each in second] == ["v2 L CC ", "v2 L MLO"]
    assert second[0].RelatedSeriesSequence[0].SeriesInstanceUID == first.SeriesInstanceUID
    assert main(node.arguments("studies", "withdraw", study[8].StudyInstanceUID)) == 0
    assert [each.SeriesDescription[:12] for each in arrived("OT")] == ["v3 WITHDRAWN"]
    rejected = RejectionNote.from_dataset(arrived("KO")[-1]).uids
    assert rejected >= {each.SOPInstanceUID for each in second}
