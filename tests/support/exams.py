"""Kept exams without images or a node, for tests and benchmarks that need many."""

from dataclasses import replace
from datetime import date

import tomli_w

from cemnode.analysis.results import (
    BPE_LEVELS,
    Bpe,
    BreastResult,
    Finding,
    Lesion,
    Status,
    StudyResult,
    ViewResult,
)
from cemnode.evaluation.exams import KeptModel
from cemnode.store.evaluation.keeping import Draft, ExamChange, Keeping, Particulars
from cemnode.store.evaluation.rows import Source
from cemnode.store.history.inputs import Inputs
from cemnode.store.sql.tables import Study
from cemnode.study.position import STANDARD_POSITIONS

DETECTOR = KeptModel("d", "detector", "1", threshold=0.5)
CLASSIFIER = KeptModel("c", "bpe", "1")
USUAL = Particulars("P1", "", "", date(2025, 1, 1), 55, "Acme One 17", "Acme One", "1.0")


def result_of(uid, scores, bpe=0):
    """Both standard views of each side in `scores`, with a lesion where the score is over 0.5."""
    grade = Bpe.from_probabilities(float(each == bpe) for each in range(len(BPE_LEVELS)))
    marked = sorted((side for side in scores if scores[side] > 0.5), key=scores.get, reverse=True)
    numbers = {side: number for number, side in enumerate(marked, 1)}
    views = [
        ViewResult(
            label=str(position),
            laterality=side,
            view=position.view,
            modifiers=(),
            recombined_uid=f"{uid}.{index}",
            low_energy_uid=None,
            high_energy_uid=None,
            bpe=grade,
            findings=[
                Finding(
                    box=(1, 1, 9, 9),
                    score=scores[side],
                    reported=side in numbers,
                    lesion=numbers.get(side),
                )
            ],
        )
        for index, position in enumerate(STANDARD_POSITIONS)
        if (side := position.laterality) in scores
    ]
    return StudyResult(
        study_instance_uid=uid,
        status=Status.COMPLETE,
        reasons=(),
        score=max(scores.values()),
        bpe=grade,
        breasts={side: BreastResult(score=score, bpe=grade) for side, score in scores.items()},
        views=views,
        lesions=[
            Lesion(number=n, laterality=s, score=scores[s], views=(f"{s} CC", f"{s} MLO"))
            for s, n in numbers.items()
        ],
    )


def keep_exam(data, uid, scores=None, bpe=0, detector=DETECTOR, **particulars):
    """Keep an exam that has no crops. `scores` is by side; see `Particulars` for the rest."""
    result = result_of(uid, scores or {"R": 0.1, "L": 0.9}, bpe)
    sources = [Source(view.label, STANDARD_POSITIONS[0], uid, "") for view in result.views]
    draft = Draft(replace(USUAL, **particulars), result, Inputs(), sources, detector, CLASSIFIER, 1)
    with data.database.write() as session:
        Keeping(data.database, session).follow(Study(uid=uid), ExamChange(draft, may_add=True))


def evaluating_config(folder, database=(), **evaluation):
    """The file of a node without destinations whose data folder is `folder`/data."""
    settings = {"node": {"data_dir": "data", **dict(database)}, "evaluation": evaluation}
    (folder / "node.toml").write_text(tomli_w.dumps(settings | {"limits": {"workers": 1}}))
    return folder / "node.toml"
