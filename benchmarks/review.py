"""How long a reader waits for the next exam, and for the worklist, among 50,000 exams.

    python -m benchmarks.review

The exams are copies of one full-size phantom. Three readers have finished all but the newest,
which is the slowest case for finding the open ones. Only those have crops.
"""

import tempfile
import time
from contextlib import closing
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import numpy as np
from sqlalchemy import insert, select

from benchmarks.timing import timed, unit_images
from cemnode.evaluation.exams import SIDES, Grade
from cemnode.store.sql.evaluation_tables import Crop, ExamDetail, ExamRow, ReviewRow
from tests.support.browser import chromium, sign_in
from tests.support.console import PASSWORD, add_users, console_of, signed_in
from tests.support.simulation import SimulatedNode, real_pipeline

EXAMS = 50_000
OPEN = 8
READERS = "ann", "bo", "cy"
ARE_SHOWN = (
    "Promise.all([...document.querySelectorAll('[data-role=REC] image')].map(i => i.decode()))"
)


def fill(node):
    """Returns the number of lesions in each exam."""
    node.receive(*(images := unit_images()))
    node.settle()
    opened = node.data.exams.open(uid := images[0].StudyInstanceUID)
    verdicts = {lesion.number: True for lesion in opened.result.lesions}
    for reader in READERS:
        node.data.reviews.grade(uid, reader, opened.pictures, dict.fromkeys(SIDES, Grade(0, "1")))
        node.data.reviews.finish(uid, reader, opened.marks, verdicts)
    numbers = range(2, EXAMS + 1)
    with node.data.database.write() as session:

        def copy(table, changes):
            rows = [dict(row) for row in session.execute(select(table.__table__)).mappings()]
            for row in rows:
                del row["id"]
            session.execute(insert(table.__table__), [r | new for new in changes for r in rows])

        first = date(2025, 1, 1)
        days = {n: first + timedelta(days=n // 50) for n in numbers}
        copy(ExamRow, [{"id": n, "study_uid": f"1.{n}", "day": days[n]} for n in numbers])
        copy(ReviewRow, [{"exam_id": n} for n in numbers[:-OPEN]])
        for table in (ExamDetail, Crop):
            copy(table, [{"exam_id": n} for n in numbers[-OPEN:]])
    return len(verdicts)


def measure(action, browser_cpu=lambda: 0):
    """Seconds by the clock, of this process's CPU time, and of the browser's."""
    before = np.array([0, time.process_time(), browser_cpu()])
    return np.array([timed(action), time.process_time(), browser_cpu()]) - before


def show(what, measures):
    seconds, own, browser = np.median(measures, axis=0)
    print(f"{what}: {seconds:.3f} s; CPU time {own:.3f} s here, and {browser:.3f} s in Chromium")


def read_in_chromium(page, lesions):
    system = page.context.browser.new_browser_cdp_session()

    def browser_cpu():
        processes = system.send("SystemInfo.getProcessInfo")["processInfo"]
        return sum(process["cpuTime"] for process in processes)

    def enter():
        with page.expect_navigation(wait_until="domcontentloaded"):
            page.keyboard.press("Enter")
        page.evaluate(ARE_SHOWN)

    steps = {"from the grades to the result": "1111", "to the next exam's images": "a" * lesions}
    measures = {step: [] for step in steps}
    for _ in range(OPEN - 1):
        for step, keys in steps.items():
            page.keyboard.type(keys)
            page.wait_for_load_state("networkidle")
            measures[step].append(measure(enter, browser_cpu))
    for step in steps:
        show(step, measures[step])


def main(folder):
    with closing(SimulatedNode(folder, real_pipeline(), evaluation={}, destinations=[])) as node:
        add_users(node, *READERS)
        lesions = fill(node)
        with console_of(node) as url, chromium() as page:
            reader = signed_in(url, "ann")
            for path in ("/review", "/review?show=finished", "/review?q=777"):
                show(path, [measure(partial(reader.get, path)) for _ in range(5)])
            sign_in(page, f"{url}/review/next?uid=", "ann", PASSWORD)
            read_in_chromium(page, lesions)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
