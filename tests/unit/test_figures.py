import json
from datetime import date
from xml.etree import ElementTree

import pytest
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from cemnode.errors import CemnodeError
from cemnode.evaluation.exams import ExamState, Grade, Pathology, RefusedView, Review, Shadow
from cemnode.evaluation.figures.cohort import Cohort, Grouping, Selection
from cemnode.evaluation.figures.plots import plots
from cemnode.evaluation.figures.report import report
from cemnode.evaluation.figures.tables import sections
from cemnode.evaluation.pseudonyms import Secrets, tag
from tests.support.cohorts import (
    CANDIDATE,
    CLASSIFIER,
    DETECTOR,
    FIRST_DAY,
    breast,
    exam,
    random_exams,
)

NORMAL, BENIGN, CANCER = Pathology
SECRETS = Secrets((b"1" * 64,))


def figures(*exams, **selection):
    return report(Cohort(exams, SECRETS, Selection(**selection)), with_disagreements=True)


def table(found):
    """True and false positives, then true and false negatives."""
    return list(found["confusion"].values())


def having_learned(model, *lines):
    return model._replace(trained_on=frozenset(lines))


def line_of(patient, secrets=SECRETS):
    return f"unkept\t{tag(secrets.pseudonyms(patient)[0])}"


def test_what_was_not_analysed_or_has_no_outcome_is_never_a_negative():
    found = figures(
        exam(1, outcomes={"L": CANCER, "R": NORMAL}),
        exam(2, left=0.1),
        exam(3, left=None, refused=(RefusedView("L", None),), outcomes={"L": CANCER}),
        exam(4, left=None, outcomes={"L": BENIGN}),
        exam(5, None, None, state=ExamState.FAILED, outcomes={"L": CANCER, "R": NORMAL}),
        exam(6, None, None, state=ExamState.WITHDRAWN, outcomes={"L": CANCER}),
    )
    assert table(found) == [1, 0, 1, 0]
    flow = found["flow"]
    assert (flow["breasts"]["not_assessed"], flow["breasts"]["not_imaged"]) == (1, 1)
    assert flow["breasts"]["unmarked"]["unknown"] == 4
    assert flow["cancers_not_assessed"] == 2
    assert flow["sensitivity_with_unassessed"]["value"] == pytest.approx(1 / 3, abs=1e-4)


@pytest.mark.parametrize("count", [0, 1, 2, 5, 300])
def test_the_flow_adds_up_and_every_size_can_be_shown(count):
    found = figures(*random_exams(count, seed=count))
    flow = found["flow"]
    breasts = flow["breasts"]
    assert count == flow["exams"] == flow["analysed"] + sum(flow["left_out"].values())
    assert 2 * flow["analysed"] == sum(
        breasts[k] for k in ("assessed", "not_assessed", "not_imaged")
    )
    assert breasts["assessed"] == sum([*breasts["marked"].values(), *breasts["unmarked"].values()])
    for grouping in (Grouping.SCANNER, Grouping.MONTH, Grouping.BPE):
        groups = found["subgroups"][grouping].values()
        assert [sum(table(group)[n] for group in groups) for n in range(4)] == table(found)
    json.dumps(found, allow_nan=False)
    drawn = plots(found)
    assert drawn.keys() <= {name for section in sections(found) for name in section.plots}
    assert all(ElementTree.fromstring(document).tag.endswith("svg") for document in drawn.values())


def test_figures_equal_scikit_learn_and_a_subgroup_equals_its_selection():
    exams = random_exams(300)
    found = figures(*exams)
    breasts = [(e, side, own) for e in exams for side, own in e.breasts.items()]
    known = [(e.outcomes[s] is CANCER, own.score) for e, s, own in breasts if s in e.outcomes]
    auroc = roc_auc_score(*zip(*known, strict=True))
    assert found["accuracy"]["auroc"]["value"] == pytest.approx(auroc, abs=1e-4)
    read = [(r.grades[s].bpe, b.bpe) for e, s, b in breasts for r in e.reviews if r.reader == "ben"]
    kappa = cohen_kappa_score(*zip(*read, strict=True), weights="quadratic")
    assert found["bpe"]["readers"]["ben"]["kappa"]["value"] == pytest.approx(kappa, abs=1e-4)
    march = found["subgroups"]["month"]["2025-03"]["accuracy"]
    assert march == figures(*exams, first=date(2025, 3, 1), last=date(2025, 3, 31))["accuracy"]
    assert march == figures(*exams, group=(Grouping.MONTH, "2025-03"))["accuracy"]


def test_two_thresholds_of_one_model_are_not_mixed():
    stricter = DETECTOR._replace(digest="f" * 64, threshold=0.95)
    exams = [
        exam(1, outcomes={"L": CANCER}),
        exam(2, outcomes={"L": BENIGN}, detector=stricter, kept_at=1),
    ]
    latest = figures(*exams)
    assert (table(latest), latest["flow"]["left_out"]["other_detector"]) == ([0, 1, 0, 0], 1)
    assert table(figures(*exams, detector="dddddddd")) == [1, 0, 0, 0]
    with pytest.raises(CemnodeError, match="dddddddd"):
        figures(*exams, detector="0")


def test_earlier_days_show_the_model_of_their_time():
    later = {"day": date(2026, 1, 1), "detector": CANDIDATE, "kept_at": 1}
    exams = [exam(1, outcomes={"L": CANCER}), exam(2, outcomes={"L": BENIGN}, **later)]
    assert table(figures(*exams, last=FIRST_DAY)) == [1, 0, 0, 0]
    assert figures(*exams, first=date(2027, 1, 1))["models"]["detector"]["version"] == "2"


def test_an_exam_that_awaits_a_correction_is_in_no_count_but_the_flow():
    pending = exam(2, None, None, state=ExamState.PENDING, outcomes={"L": CANCER})
    found = figures(exam(1), pending)
    assert (found["flow"]["left_out"]["pending"], found["flow"]["cancers_not_assessed"]) == (1, 0)
    assert found["bpe"]["exams"] == found["subgroups"]["scanner"]["A"]["exams"] == 1


def test_a_failed_exam_counts_against_the_detector_that_was_in_service():
    def failed(name):
        nothing = {"detector": None, "classifier": None, "state": ExamState.FAILED}
        return exam(name, None, None, outcomes={"L": CANCER}, kept_at=name, **nothing)

    exams = [failed(1), exam(2, kept_at=2), failed(3), exam(4, detector=CANDIDATE, kept_at=4)]
    flows = [figures(*exams, failed(5), detector=8 * letter)["flow"] for letter in "de"]
    assert [flow["cancers_not_assessed"] for flow in flows] == [2, 1]
    assert [flow["left_out"]["other_detector"] for flow in flows] == [2, 3]


def test_a_patients_two_cancers_and_two_exams_count_but_narrow_no_interval():
    both = {"right": 0.9, "outcomes": {"L": CANCER, "R": CANCER}}
    exams = [exam(n, study_uid=f"1.{n}.{visit}", **both) for n in range(7) for visit in (1, 2)]
    found = figures(*exams)
    assert (table(found), found["flow"]["patients"]) == ([28, 0, 0, 0], 7)
    assert found["accuracy"]["sensitivity"]["interval"] == [0.6457, 1]  # as for 7 of 7
    assert [found["accuracy"][key]["value"] for key in ("specificity", "npv", "auroc")] == [
        None
    ] * 3


def test_a_mistyped_subgroup_is_refused():
    with pytest.raises(CemnodeError, match="there are: A"):
        figures(exam(1), group=(Grouping.SCANNER, "a"))


def test_a_patient_whom_a_model_learned_from_never_counts_for_that_model():
    detector = having_learned(DETECTOR, "image", line_of("2"))
    read = {"reviews": (Review("ana", {"L": Grade(0, "5")}),), "outcomes": {"L": CANCER}}
    later = {"day": date(2026, 1, 1), "detector": detector, **read}
    exams = [
        exam(1, digests=("image",), detector=detector),
        exam(1, study_uid="1.3", **later),
        exam(2, **later),
        exam(3, **later),
    ]
    found = figures(*exams, first=date(2026, 1, 1))
    assert (table(found), found["flow"]["left_out"]["learned_from"]) == ([1, 0, 0, 0], 2)
    assert found["readers"]["ana"]["breasts"] == 1
    assert found["bpe"]["consensus"]["breasts"] == 3  # the classifier saw none of them


def test_a_model_whose_patients_cannot_be_recognised_gets_no_figures():
    detector = having_learned(DETECTOR, line_of("9", Secrets((b"2" * 64,))))
    found = figures(exam(1, detector=detector, outcomes={"L": CANCER}))
    assert table(found) == [0, 0, 0, 0]
    assert "another secret" in found["warnings"][0]


def test_readers_count_only_while_blind_and_ties_go_up():
    reviews = (
        Review("ana", {"L": Grade(1, "4A"), "R": Grade(0, "3")}),
        Review("ben", {"L": Grade(2, "2"), "R": Grade(0, "1")}),
        Review("admin", {"L": Grade(1, "2"), "R": Grade(3, "5")}, is_blind=False),
    )
    found = figures(exam(1, reviews=reviews, outcomes={"L": CANCER}))
    assert [own["reader"]["sensitivity"]["value"] for own in found["readers"].values()] == [1, 0]
    assert found["readers"]["ben"]["difference"]["sensitivity"]["value"] == 1
    assert list(found["majority"]["suspicious"].values()) == [1, 0, 0, 1]
    assert [row[0] for row in found["bpe"]["consensus"]["confusion"]] == [1, 0, 1, 0]


def test_a_shadow_is_compared_on_the_breasts_that_count_for_both():
    candidate = having_learned(CANDIDATE, line_of("3"))

    def shadowed(name, left, outcome, **breasts):
        shadows = {"next": Shadow(candidate, CLASSIFIER._replace(version="2"), breasts)}
        return exam(name, left, None, outcomes={"L": outcome}, shadows=shadows)

    shadow = figures(
        shadowed(1, 0.2, CANCER, L=breast(0.8)),
        shadowed(2, 0.1, NORMAL, L=breast(0.1, bpe=2)),
        shadowed(3, 0.2, CANCER, L=breast(0.9)),
        shadowed(4, 0.9, CANCER),
        shadowed(5, 0.1, NORMAL, L=breast(0.3, bpe=1)),
        exam(6, right=None, outcomes={"L": CANCER}),
    )["shadows"]["next"]
    found = shadow["detection"]
    assert found["left_out"] == {"not_run": 1, "learned_from": 1, "not_assessed": 1}
    assert (table(found["live"]), table(found["shadow"])) == ([0, 0, 2, 1], [1, 0, 2, 0])
    assert found["difference"]["sensitivity"]["value"] == 1
    assert [line["study_uid"] for line in shadow["disagreements"]] == ["1.2.4", "1.2.1", "1.2.2"]


def test_a_model_never_disagrees_with_itself():
    shadows = {"next": Shadow(DETECTOR, CLASSIFIER, {"L": breast(0.49, bpe=2)})}
    assert figures(exam(1, 0.5, None, shadows=shadows))["shadows"]["next"]["disagreements"] == []


def test_a_senders_text_stays_text_in_plots():
    drawn = plots(figures(exam(1, scanner="<script>\x07</script>", outcomes={"L": CANCER})))
    assert "<script> </script>" in ElementTree.fromstring(drawn["by-scanner"]).itertext()
