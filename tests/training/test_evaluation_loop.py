"""Run silently, review, import pathology, count, retrain, run in shadow and switch, on phantoms."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest
import tomli_w

from cemnode.analysis.models import Models
from cemnode.analysis.results import BPE_LEVELS
from cemnode.cli.evaluation import demo, stand_ins
from cemnode.cli.main import main
from cemnode.cli.serve import running
from cemnode.config import read_config
from cemnode.evaluation.exams import Grade, Pathology, Region, Review, Verdict
from cemnode.evaluation.pseudonyms import user_secret_file
from cemnode.phantom.cohort import simulated_exams
from cemnode.study.position import STANDARD_POSITIONS
from cemtrain.data.dataset import CaseSet
from cemtrain.data.node.labels import BreastLabels
from tests.support.cohorts import exam as kept_exam
from tests.training.commands import cemtrain, small_recipe

HERE = Region("L CC", "L", (0, 0, 10, 10))
THERE = Region("L CC", "L", (50, 50, 60, 60))


def small(exam, number):
    changes = {"shape": (356, 300), "positions": STANDARD_POSITIONS[::2]}
    phantom = replace(exam.phantom, bpe=BPE_LEVELS[number % 4], **changes)
    return replace(exam, phantom=phantom, is_updated=False)


def test_the_whole_loop(tmp_path, capsys):
    user_secret_file().parent.mkdir(parents=True, exist_ok=True)
    user_secret_file().write_text("1" * 64)  # which fixes the folds
    config = tmp_path / "cemnode.toml"
    data = tmp_path / "set"
    exams = [small(exam, number) for number, exam in enumerate(simulated_exams(16))]
    first, unread, later = exams[:13], exams[13], exams[14:]

    def configure(**tables):
        node = {"node": {"port": 0, "quiet_seconds": 0}, "sources": [{"ae_title": "MODALITY"}]}
        config.write_text(tomli_w.dumps(node | {"limits": {"workers": 1}} | tables))

    def cemnode(*words):
        capsys.readouterr()
        assert main([*map(str, words), "--config", str(config)]) == 0
        return capsys.readouterr().out

    def import_outcomes(exams):
        demo.write_outcomes(exams, tmp_path / "pathology.csv")
        cemnode("outcomes", "import", tmp_path / "pathology.csv")

    def examine(exams, read):
        with running(read_config(config)) as (node, _):
            studies = [exam.images() for exam in exams]
            for images in studies:
                stand_ins.send(images, node.port)
            stand_ins.await_kept(node.data, 200)
            for exam, images in zip(exams, studies, strict=True):
                if exam in read:
                    demo.read(node.data, exam, images[0].StudyInstanceUID)
        import_outcomes(read)

    configure(evaluation={})
    examine([*first, unread], read=first)
    figures = json.loads(cemnode("stats", "--json"))
    confusion = figures["confusion"]
    assert confusion["true_positives"] + confusion["false_negatives"] == 5
    assert (figures["flow"]["analysed"], figures["flow"]["with_outcome"]) == (14, 12)
    assert figures["bpe"]["consensus"]["breasts"] == 26
    assert figures["alerts"] == []

    assert cemtrain("import", "node", "--config", config, "--folds", 2, "--out", data) == 0
    cases = CaseSet.load(data).cases
    assert len(cases) == 26
    assert {tuple(case.bpe_readers) for case in cases} == {demo.READERS}
    assert "Demo0" not in (data / "cases.json").read_text()
    assert any(case.outlines for case in cases)
    assert cemtrain("evaluate", "--data", data, "--detector", "released", "--out", data / "e") == 0
    evaluated = json.loads((data / "e" / "results.json").read_text())["detection"]
    assert evaluated["sensitivity"]["total"] == 5
    assert evaluated["specificity"]["total"] == figures["accuracy"]["specificity"]["total"]
    auroc = figures["accuracy"]["auroc"]["value"]
    assert evaluated["breast_auroc"]["value"] == pytest.approx(auroc, abs=0.03)
    recipe = small_recipe(tmp_path, "detection", 1)
    assert cemtrain("train", recipe, "--data", data, "--out", tmp_path / "run") == 0

    assert cemtrain("calibrate", "--data", data, "--out", tmp_path / "own") == 0
    bundles = {key: str(tmp_path / "own" / key) for key in ("detector", "bpe")}
    released = Models.read()
    own = Models.read(tmp_path / "own" / "detector", tmp_path / "own" / "bpe")
    assert own.detector.weights == released.detector.weights
    assert own.detector.manifest.threshold != released.detector.manifest.threshold
    assert own.classifier.manifest.calibration != released.classifier.manifest.calibration
    assert "rests on only 5" in own.detector.card()

    # The unread exam gave no label, so the shadow is judged on it alone.
    import_outcomes([unread])
    configure(evaluation={"shadows": [{"name": "own", **bundles}]})
    cemnode("shadow", "run", "--from", first[-1].day)
    shadow = json.loads(cemnode("stats", "--json"))["shadows"]["own"]["detection"]
    assert (shadow["breasts"], shadow["left_out"]["learned_from"]) == (2, 2)
    assert "Shadow minus live" in cemnode("stats", "--disagreements")

    # After the switch a patient of the calibration comes again, with new images.
    configure(evaluation={}, models=bundles)
    again = replace(later[0], day=later[0].day + timedelta(400))
    with running(read_config(config)) as (node, _):
        returning = again.images()
        for image in returning:
            image.PatientID = first[0].phantom.name
        for images in (returning, later[1].images()):
            stand_ins.send(images, node.port)
        stand_ins.await_kept(node.data, 200)
    flow = json.loads(cemnode("stats", "--json"))["flow"]
    left_out = flow["left_out"]
    assert (flow["analysed"], left_out["learned_from"], left_out["other_detector"]) == (1, 1, 14)


def judged(reader, accepted=(), rejected=(), missed=(), birads="1"):
    verdicts = [Verdict(1, "L", True, accepted), Verdict(2, "L", False, rejected)]
    grades = {"L": Grade(1, birads)}
    return Review(reader, grades, is_finished=True, verdicts=verdicts, missed=missed)


@pytest.mark.parametrize(
    ("outcome", "reviews", "boxes"),
    [
        ("malignant", [], []),
        ("malignant", [Review("ana", {"L": Grade(1, "5")})], []),
        ("malignant", [judged("ana", [HERE], [THERE])], [HERE]),
        ("benign", [judged("ana", rejected=[HERE], missed=[THERE])], [THERE]),
        (
            "malignant",
            [judged("a", [HERE, THERE]), judged("b", missed=[HERE]), judged("c")],
            [HERE],
        ),
        ("normal", [judged("ana", [HERE])], []),
        (None, [judged("ana", [HERE], birads="5")], []),
    ],
)
def test_a_box_needs_an_outcome_and_half_of_the_readers(outcome, reviews, boxes):
    outcomes = {"L": Pathology(outcome)} if outcome else {}
    labels = BreastLabels.of(kept_exam(1, outcomes=outcomes, reviews=reviews), "L")
    assert (labels.pathology, labels.boxes("L CC")) == (outcome, [region.box for region in boxes])


def test_readers_make_a_breast_normal_only_on_request_and_only_blind_grades_count():
    def labels(*reviews, **options):
        return BreastLabels.of(kept_exam(1, reviews=reviews), "L", **options)

    clear = judged("ana", rejected=[HERE])
    assert labels(clear).pathology is None
    assert labels(clear, normal_by_readers=True).pathology == "normal"
    for other in (judged("ben", birads="3"), judged("ben", missed=[THERE])):
        assert labels(clear, other, normal_by_readers=True).pathology is None
    assert labels(clear, judged("admin")._replace(is_blind=False)).grades == {"ana": 1}
