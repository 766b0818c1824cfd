import time
from dataclasses import replace
from datetime import timedelta

import cv2
import numpy as np
import pytest

from cemnode.evaluation.drift.alerts import Drift
from cemnode.evaluation.exams import ExamState
from cemnode.evaluation.image_statistics import exam_statistics, image_statistics
from cemnode.imaging.breast import find_breast
from cemnode.imaging.raster import Raster
from tests.support.cohorts import CANDIDATE, FIRST_DAY, exam


def stream(count, seed=0, noise=1.0, marked=0.3, **fields):
    random = np.random.default_rng(seed)
    return [
        exam(
            f"{seed}.{number}",
            left=random.uniform(0, 0.5) + 0.5 * (random.random() < marked),
            bpe=int(random.choice(4, p=[0.5, 0.3, 0.15, 0.05])),
            statistics={"noise": noise * random.lognormal(0, 0.3)},
            **{"kept_at": time.time()} | fields,
        )
        for number in range(count)
    ]


def kinds(*streams):
    return {alert.kind for alert in Drift([each for own in streams for each in own]).alerts}


@pytest.mark.parametrize("factor", [0.5, 2])
def test_a_factor_of_two_shows_within_thirty_exams_and_the_alert_outlasts_it(factor):
    assert kinds(stream(40), stream(30, 1, noise=factor)) == {"noise"}
    (alert,) = Drift(stream(40) + stream(900, 1, noise=factor)).alerts
    assert alert.after / alert.before == pytest.approx(factor, rel=0.25)


def test_unchanged_exams_raise_less_than_one_alert_in_two_thousand():
    assert len(Drift(stream(10_000)).changes) < 5


def test_scores_marks_grades_and_refusals_are_watched():
    assert kinds(stream(200), stream(100, 1, marked=0.8)) == {"score", "marks"}
    assert "bpe_from_moderate" in kinds(stream(200), [e._replace(bpe=2) for e in stream(15, 1)])
    assert kinds(stream(200), stream(8, 1, state=ExamState.PARTIAL)) == {"refusals"}
    assert kinds(stream(200), stream(8, 1, state=ExamState.PENDING)) == set()


def test_new_equipment_is_reported_and_a_new_model_is_no_drift():
    assert kinds(stream(3, software="1")) == set()
    assert kinds(stream(3, software="1"), stream(1, 1, software="2")) == {"new_software"}
    assert kinds(stream(50), stream(50, 1, noise=3, scanner="B")) == {"new_scanner"}
    assert kinds(stream(200), stream(100, 1, marked=0.8, detector=CANDIDATE)) == set()


def test_a_scanner_is_new_even_if_its_exam_is_the_oldest():
    (alert,) = Drift(stream(1, scanner="B") + stream(3, 1, kept_at=0)).alerts
    assert (alert.kind, alert.scanner) == ("new_scanner", "B")


def test_an_alert_tells_when_the_change_began():
    exams = stream(60) + stream(30, 1, noise=4)
    dated = [each._replace(day=FIRST_DAY + timedelta(n)) for n, each in enumerate(exams)]
    (alert,) = Drift(dated).alerts
    assert f"around {dated[60].day}" in alert.message and alert.first.day > dated[60].day


def test_an_old_change_is_history():
    long_ago = time.time() - 31 * 86400
    found = Drift(stream(40, kept_at=long_ago) + stream(30, 1, 2, kept_at=long_ago)).as_json()
    assert (found["alerts"], found["drift"]["earlier_changes"][0]["kind"]) == ([], "noise")


def test_image_statistics_follow_noise_and_blur_and_not_the_window():
    def cut(grain):
        picture = np.zeros((600, 500), np.uint8)
        picture[100:500, :300] = (80 + grain).clip(20, 255)
        return find_breast(Raster.from_picture(picture))

    grain = np.random.default_rng(0).normal(0, 6, (400, 300))
    breast = cut(grain)
    usual = image_statistics(breast)
    assert image_statistics(cut(2 * grain))["noise"] == pytest.approx(2 * usual["noise"], rel=0.05)
    blurred = image_statistics(cut(cv2.GaussianBlur(grain, (0, 0), 1.5)))
    assert blurred["sharpness"] < 0.8 * usual["sharpness"]
    source = replace(breast.source, levels=2 * breast.source.levels, linear=breast.source.levels)
    assert image_statistics(replace(breast, source=source)) == usual
    assert image_statistics(cut(0 * grain)) == {}
    assert exam_statistics([{}, {"noise": 1}, {"noise": 4}]) == {"noise": 2}
