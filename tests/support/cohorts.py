"""Random kept exams, as records."""

from datetime import date, timedelta

import numpy as np

from cemnode.evaluation.exams import (
    SIDES,
    Breast,
    Exam,
    ExamState,
    Grade,
    KeptModel,
    Pathology,
    RefusedView,
    Review,
    Shadow,
)
from cemnode.study.reasons import ReasonCode

DETECTOR = KeptModel("d" * 64, "detector", "1", 0.5, frozenset())
CLASSIFIER = KeptModel("c" * 64, "bpe", "1", None, frozenset())
CANDIDATE = KeptModel("e" * 64, "detector", "2", 0.5, frozenset())
FIRST_DAY = date(2025, 1, 1)
STATISTICS = "noise", "texture", "fineness", "sharpness"


def breast(score, bpe=0):
    return Breast(score, int(score >= 0.5), bpe, bpe)


def exam(name, left=0.9, right=0.1, **fields):
    """An analysed exam of the patient `name`. A score of None leaves that breast out."""
    scores = {"R": right, "L": left}
    breasts = {side: breast(score) for side, score in scores.items() if score is not None}
    usual = Exam(f"1.2.{name}", str(name), FIRST_DAY, breasts=breasts, bpe=0, scanner="A")
    return usual._replace(**{"detector": DETECTOR, "classifier": CLASSIFIER} | fields)


def random_exams(count, seed=0, days=120, read_share=0.6):
    """Of every state, with two scanners, three readers, a shadow, and patients who come again."""
    random = np.random.default_rng(seed)
    return [_random_exam(n, n * days // count, count, read_share, random) for n in range(count)]


def _random_exam(number, day, count, read_share, random):
    kinds = list(Pathology)
    truth = dict(zip(SIDES, random.choice(3, 2, p=[0.6, 0.2, 0.2]).tolist(), strict=True))
    grade = int(random.choice(4, p=[0.35, 0.4, 0.18, 0.07]))

    def slipped():
        return min(3, max(0, round(grade + random.normal(0, 0.5))))

    def is_suspicious(side):
        return random.normal(truth[side], 0.6) > 1.3

    def scores():
        logits = {side: random.normal(2 * truth[side] - 2.5, 1.3) for side in SIDES}
        return {s: breast(float(1 / (1 + np.exp(-x))), slipped()) for s, x in logits.items()}

    made = exam(
        number,
        patient_id=str(random.integers(2 * count)),
        day=FIRST_DAY + timedelta(day),
        kept_at=number,
        scanner=("GE Pristina, room 1", "Hologic 3Dimensions, room 2")[random.integers(2)],
        breasts=scores(),
        bpe=grade,
        digests=(f"{number:016x}",) * 4,
        statistics={name: round(random.lognormal(0, 0.2), 3) for name in STATISTICS},
        outcomes={side: kinds[truth[side]] for side in SIDES if random.random() < 0.6},
        reviews=tuple(
            Review(name, {s: Grade(slipped(), "4" if is_suspicious(s) else "1") for s in SIDES})
            for name in ("ana", "ben", "chen")
            if random.random() < read_share
        ),
        shadows={"next": Shadow(CANDIDATE, CLASSIFIER, scores())},
    )
    state = ExamState(random.choice(list(ExamState), p=[0.8, 0.05, 0.05, 0.05, 0.03, 0.02]))
    refused = (RefusedView("L", ReasonCode.UNUSABLE_IMAGE),)
    if state is ExamState.PARTIAL:
        return made._replace(state=state, breasts={"R": made.breasts["R"]}, refused=refused)
    if state is not ExamState.COMPLETE:
        nothing = {"breasts": {}, "bpe": None, "statistics": {}, "reviews": (), "shadows": {}}
        return made._replace(state=state, detector=None, classifier=None, **nothing)
    return made
