import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from pydicom import dcmread
from pydicom.uid import DeflatedExplicitVRLittleEndian

from cemnode.analysis.boxes import iou
from cemnode.analysis.results import BPE_LEVELS
from cemnode.cli.main import main
from cemnode.errors import UnreadableObject
from cemnode.phantom.anatomy import Lesion
from cemnode.phantom.study import simulate_study, write_study
from cemnode.reports.wording import bpe_summary
from cemnode.study.position import Position
from tests.support.images import REC, SMALL, anew, changed, note_on, on_other_side, with_modifier


def run_analyze(tmp_path, *options):
    status = main(["analyze", str(tmp_path), "--out", str(tmp_path / "out"), *map(str, options)])
    (folder,) = (tmp_path / "out").glob("*/")
    return status, folder, json.loads((folder / "result.json").read_text())


def test_result_json_has_the_documented_shape(study, tmp_path):
    write_study(study[6:], tmp_path)
    status, folder, result = run_analyze(tmp_path)
    assert (status, folder.name) == (0, study[0].StudyInstanceUID)
    assert (result["status"], result["reasons"]) == ("complete", [])
    assert result["missing_views"] == ["R CC", "R MLO"]
    assert "Research use only" in result["notice"]
    views = result["views"]
    uids = [views[0][f"{role}_uid"] for role in ("low_energy", "high_energy", "recombined")]
    assert uids == [image.SOPInstanceUID for image in study[6:9]]
    strongest = max(finding["score"] for view in views for finding in view["findings"])
    (lesion,) = result["lesions"]
    spanned = {"lesion_count": 1, "extent_mm": lesion["diameter_mm"]}
    assert result["breasts"] == {"L": {"score": strongest, "bpe": result["bpe"], **spanned}}
    assert sum(result["bpe"]["probabilities"]) == pytest.approx(1, abs=1e-5)
    assert (len(list(folder.glob("*.dcm"))), len(list(folder.glob("*.png")))) == (4, 3)
    with Image.open(folder / "heatmap-2.png") as preview:
        assert np.array_equal(preview, dcmread(folder / "heatmap-2.dcm").pixel_array)


@pytest.mark.parametrize(("side", "other"), ["LR", "RL"])
def test_the_cancer_is_marked_where_it_is_and_the_other_breast_is_left_alone(analyse, side, other):
    phantom = replace(SMALL, seed=7, lesions=(Lesion(side, height=0.3),), roles=(REC,))
    for view in analyse(*simulate_study(phantom)).result.views:
        if view.laterality == other:
            assert not view.marks
        else:
            truth = np.array(phantom.lesion_boxes(Position(side, view.view)))
            assert iou(np.array(view.marks[0].box), truth)[0] > 0.3


def test_stronger_background_enhancement_grades_higher(analyse):
    def mean_grade(level):
        phantom = replace(SMALL, bpe=level, lesions=(), roles=(REC,), positions=SMALL.positions[:2])
        return np.dot(analyse(*simulate_study(phantom)).result.bpe.probabilities, range(4))

    assert (np.diff([mean_grade(level) for level in BPE_LEVELS]) > 0).all()


def test_sides_of_different_bpe_are_flagged_and_high_bpe_is_warned_of(analyse, study):
    marked = simulate_study(
        replace(SMALL, bpe="marked", roles=(REC,), positions=SMALL.positions[:1])
    )
    even, uneven = analyse(study[2], study[8]).result, analyse(*marked, study[8]).result
    assert (even.bpe_sides_differ, uneven.bpe_sides_differ) == (False, True)
    assert bpe_summary(even) == "BPE minimal in both breasts."
    assert "minimal on the left. Detection is less reliable" in bpe_summary(uneven)


def test_views_are_weighed_within_a_breast_and_never_against_the_other(analyse, study):
    def strongest(*images):
        return analyse(*images).result.views[0].findings[0]

    alone = strongest(study[2])
    assert alone.score == alone.view_score == strongest(study[2], study[8]).score
    with_other_view = strongest(study[2], study[5])
    assert with_other_view.score != with_other_view.view_score == alone.score


def test_cancers_in_both_breasts_are_both_marked(analyse):
    phantom = replace(SMALL, lesions=(Lesion("L"), Lesion("R")), roles=(REC,))
    assert all(view.marks for view in analyse(*simulate_study(phantom)).result.views)


def test_a_view_that_is_not_assessed_feeds_no_score(analyse, study):
    spot = with_modifier(changed(study[8], ImageLaterality="R"), "399055006")
    with_spot, without = analyse(study[2], spot).result, analyse(study[2]).result
    assert with_spot.status == "partial"
    assert (with_spot.breasts, with_spot.bpe) == (without.breasts, without.bpe)


def test_a_site_rule_admits_another_vendor(study, tmp_path):
    write_study([changed(study[8], ImageType=r"DERIVED\PRIMARY\\IODINE")], tmp_path)
    assert run_analyze(tmp_path)[2]["status"] == "skipped"
    (tmp_path / "site.toml").write_text('[[rules]]\nrole = "REC"\nmatch = { ImageType = "IODINE" }')
    assert run_analyze(tmp_path, "--config", tmp_path / "site.toml")[2]["status"] == "complete"


def test_a_second_run_leaves_no_output_of_the_first(study, tmp_path):
    write_study([study[8]], tmp_path)
    run_analyze(tmp_path)
    write_study([study[8], changed(study[2], PatientID="somebody else")], tmp_path)
    assert [path.name for path in run_analyze(tmp_path)[1].iterdir()] == ["result.json"]


@pytest.mark.filterwarnings("ignore:Invalid value for VR UI")
def test_a_study_uid_never_becomes_a_path(study, tmp_path):
    write_study([changed(study[8], StudyInstanceUID="../escaped")], tmp_path)
    assert run_analyze(tmp_path)[1].name.startswith("study-")
    assert not (tmp_path / "escaped").exists()


def test_linked_folders_are_followed_once(study, tmp_path, tmp_path_factory):
    (path,) = write_study([study[8]], tmp_path_factory.mktemp("archive"))
    (tmp_path / "link").symlink_to(path.parent)
    (path.parent / "loop").symlink_to(tmp_path)
    assert len(run_analyze(tmp_path)[2]["views"]) == 1


def test_a_link_that_loops_is_passed_over(study, tmp_path, capsys):
    (path,) = write_study([study[8]], tmp_path)
    (tmp_path / "loop").symlink_to(tmp_path / "loop")
    for paths in ([tmp_path], [tmp_path / "loop", path]):
        assert main(["analyze", *map(str, paths), "--out", str(tmp_path / "out")]) == 0
        assert "levels of symbolic links" in capsys.readouterr().err


def test_notes_repeats_and_a_picture_on_both_sides(study, tmp_path):
    wrong = anew(on_other_side(study[8]))
    write_study([wrong, study[8], anew(study[8]), study[11]], tmp_path)
    result = run_analyze(tmp_path, "--results-only")[2]
    assert [view["label"] for view in result["views"]] == ["L MLO"]
    assert {gap["code"] for gap in result["not_assessed"]} == {"same_picture"}
    write_study([note_on(wrong)], tmp_path / "notes")
    result = run_analyze(tmp_path, "--results-only")[2]
    assert ([view["label"] for view in result["views"]], result["reasons"]) == (
        ["L CC", "L MLO"],
        [],
    )


def test_no_file_of_the_site_is_replaced_or_deleted(study, tmp_path, capsys):
    folder = tmp_path / study[8].StudyInstanceUID
    theirs = [note_on(study[2], title="113000", Manufacturer="Site") for _ in range(2)]
    _, report, state = write_study([study[8], *theirs], folder)
    paths = report.rename(folder / "sr.dcm"), state.rename(folder / "gsps.dcm")
    before = [path.read_bytes() for path in paths]
    command = ["analyze", str(tmp_path), "--out", str(tmp_path), "--again"]
    assert main(command) == 1
    assert "did not write" in capsys.readouterr().out
    assert [main([*command, "--results-only"]) for _ in range(2)] == [0, 0]
    assert [path.read_bytes() for path in paths] == before
    (tmp_path / "breasts.csv").write_text("the site's own")
    assert (main(command), (tmp_path / "breasts.csv").read_text()) == (2, "the site's own")


def test_a_deflated_file_is_analysed_unless_it_inflates_past_the_limit(analyse, study, monkeypatch):
    study[8].file_meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian
    assert analyse(study[8]).result.views[0].marks
    monkeypatch.setattr("cemnode.pipeline.files.MAX_FILE_BYTES", 500_000)
    with pytest.raises(UnreadableObject, match="inflates past the limit"):
        analyse(study[8])


def test_nothing_to_analyse_is_an_error(tmp_path, capsys):
    assert main(["analyze", str(tmp_path / "absent"), "--out", str(tmp_path)]) == 2
    assert "absent is not a file or folder" in capsys.readouterr().err


def test_a_phantom_is_the_same_every_time(study):
    assert simulate_study(SMALL) == study
