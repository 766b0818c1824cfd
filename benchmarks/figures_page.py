"""How long the console's figures take with many exams. It takes about a minute.

python -m benchmarks.figures_page [EXAMS]

The exams span three years. Most have outcomes and a shadow result, and half have reviews.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import urllib3
from sqlalchemy import insert

from cemnode.cli.serve import running
from cemnode.config import Config
from cemnode.evaluation.exams import Breast, Grade
from cemnode.evaluation.outcomes import KeptOutcome
from cemnode.evaluation.sheets.diagnoses import Diagnosis
from cemnode.store.evaluation import rows
from cemnode.store.sql.evaluation_tables import ExamRow, ReviewRow, ShadowRow
from tests.support.cohorts import CANDIDATE, CLASSIFIER, DETECTOR, random_exams

PASSWORD = "for this benchmark"
BLANKS = {str: "", bool: False, int: 0, float: 0}


def row(table, **values):
    """`values`, and a blank for each other column that needs one."""
    needed = [c for c in table.__table__.columns if not (c.nullable or c.primary_key)]
    return {c.name: BLANKS.get(c.type.python_type) for c in needed} | values


def by_side(records, kind):
    return {
        f"{prefix}_{name}": getattr(records.get(side), name, None)
        for side, prefix in rows.PREFIXES.items()
        for name in kind._fields
    }


def fill(data, exams):
    """Write the rows straight into the tables, as a node would take hours to."""
    with data.database.write() as session:
        ids = {
            m: rows.model_id(data.database, session, m) for m in (DETECTOR, CLASSIFIER, CANDIDATE)
        }

        def scores(result):
            models = {
                "detector_id": ids.get(result.detector),
                "classifier_id": ids.get(result.classifier),
            }
            return by_side(result.breasts, Breast) | models | {"bpe": result.bpe}

        tables = {ExamRow: [], ReviewRow: [], ShadowRow: []}
        plain = ("study_uid", "patient_id", "day", "state", "scanner", "kept_at")
        for number, exam in enumerate(exams, 1):
            values = {name: getattr(exam, name) for name in plain} | scores(exam)
            values["refused"] = rows.REFUSED.dump_json(exam.refused).decode()
            values["digests"] = " ".join(exam.digests)
            values["statistics"] = json.dumps(exam.statistics)
            tables[ExamRow].append(row(ExamRow, id=number, **values))
            for review in exam.reviews:
                values = by_side(review.grades, Grade) | {"verdicts": "[]", "missed": "[]"}
                values |= {"reader": review.reader, "is_blind": True, "marks": ""}
                tables[ReviewRow].append(row(ReviewRow, exam_id=number, **values))
            for name, shadow in exam.shadows.items():
                tables[ShadowRow].append(
                    row(ShadowRow, exam_id=number, name=name, **scores(shadow))
                )
        for table, own in tables.items():
            session.connection().execute(insert(table), own)
    outcomes = [
        KeptOutcome(exam.patient_id, side, Diagnosis[pathology.name], exam.day)
        for exam in exams
        for side, pathology in exam.outcomes.items()
    ]
    data.outcomes.store(outcomes, "a benchmark")


def main(count=50_000):
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "node": {"port": 0, "data_dir": Path(folder)},
            "sources": [{"ae_title": "MODALITY"}],
            "console": {"port": 0, "password": PASSWORD},
            "limits": {"workers": 1},
            "evaluation": {"keep_days": "inf"},
        }
        with running(Config.model_validate(settings)) as (node, console):
            fill(node.data, random_exams(count, days=1095, read_share=0.2))
            headers = urllib3.make_headers(basic_auth=f"admin:{PASSWORD}")
            for page in ("figures", "figures", "figures?from=2027-01-01", "drift", "metrics"):
                began = time.perf_counter(), time.process_time()
                answer = urllib3.request(
                    "GET", f"{console.rstrip('/')}/{page}", headers=headers, timeout=60
                )
                assert answer.status == 200, answer.data
                print(
                    f"/{page}: {time.perf_counter() - began[0]:.2f} s, "
                    f"{time.process_time() - began[1]:.2f} s of CPU"
                )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
