"""`cemnode outcomes import`"""

import argparse
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field

from cemnode.cli.terminal import acting_user, plain
from cemnode.config import read_config
from cemnode.config.evaluation import EvaluationSettings
from cemnode.errors import CemnodeError
from cemnode.evaluation.exams import Exam
from cemnode.evaluation.outcomes import Fit, KeptOutcome, Matcher
from cemnode.evaluation.sheets.identifiers import IdIndex
from cemnode.evaluation.sheets.options import SheetOptions
from cemnode.evaluation.sheets.outcomes import Outcome, Source, read_outcomes
from cemnode.store.data_folder import existing_store
from cemnode.store.evaluation.exams import window_of

MAX_LISTED = 50  # rows under each heading, unless the report is JSON

_HEADINGS = {
    "nearest": "Rows that fit several exams, and count for the nearest",
    "several": "Rows that fit several exams, and count for none",
    "no_exam": "Rows that fit no exam",
    "erased": "Rows of erased patients, which are not stored",
    "problems": "Rows that cannot be read",
}


@dataclass
class Report:
    """What became of a sheet. An outcome is one diagnosis of one breast; lists name rows."""

    added: int = 0
    unchanged: int = 0
    removed: int = 0
    left: int = 0
    matched: int = 0
    nearest: list[str] = field(default_factory=list)
    several: list[str] = field(default_factory=list)
    no_exam: list[str] = field(default_factory=list)
    erased: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def run(arguments: argparse.Namespace) -> int:
    """Store a sheet's outcomes, and report how they fit. Returns 1 if a row cannot be read."""
    config = read_config(arguments.config)
    settings = config.require_evaluation()
    sheet = read_outcomes(arguments.sheet, SheetOptions.from_arguments(arguments))
    if arguments.replace and sheet.problems and not arguments.dry_run:
        raise CemnodeError(
            "--replace would delete outcomes for which a row cannot be read, so nothing was "
            f"stored; --dry-run lists those rows, of which the first is {plain(sheet.problems[0])}"
        )
    report = Report(problems=sheet.problems, notes=sheet.notes)
    with existing_store(config.node) as data:
        exams = data.exams.load(settings)
        placed = list(_with_patients(sheet.outcomes, exams, report))
        outcomes = [outcome for _, outcome in placed]
        stored = data.outcomes.store(outcomes, acting_user(), arguments.replace, arguments.dry_run)
    report.added = stored.added
    report.unchanged = stored.unchanged
    report.removed = stored.removed
    report.left = stored.left
    matcher = Matcher(exams, window_of(settings))
    for place, outcome in placed:
        if outcome in stored.erased:
            report.erased.append(place)
        else:
            _note_fit(report, f"{place}: patient {outcome.patient_id}", matcher, outcome, settings)
    for name in _HEADINGS:  # a row may be about both breasts
        setattr(report, name, list(dict.fromkeys(getattr(report, name))))
    if arguments.json:
        print(json.dumps(asdict(report), indent=2))
    else:
        print("\n".join(map(plain, _in_words(report, arguments.dry_run))))
    return int(bool(report.problems))


def _with_patients(
    rows: Sequence[Outcome], exams: Sequence[Exam], report: Report
) -> Iterator[tuple[str, KeptOutcome]]:
    """Each row's place and outcome. One without a Patient ID takes that of the exam it names.

    If it names none it is not stored, as no erasure could find it.
    """
    patients = defaultdict(set)
    for exam in exams:
        patients[exam.study_uid].add(exam.patient_id)
        patients[exam.accession].add(exam.patient_id)
    accessions = IdIndex((exam.accession for exam in exams), (row.accession for row in rows))
    is_verbatim = any(re.fullmatch(r"0\d+", row.patient_id) for row in rows)
    for row in rows:
        outcome = KeptOutcome(
            patient_id=row.patient_id,
            side=row.side,
            diagnosis=row.diagnosis,
            day=row.date,
            is_follow_up=row.source is Source.FOLLOW_UP,
            study_uid=row.study_uid,
            accession=row.accession,
            study_date=row.study_date,
            is_verbatim=is_verbatim,
            may_be_study_date=row.may_be_study_date,
        )
        if row.patient_id:
            yield row.place, outcome
            continue
        names = [row.study_uid] if row.study_uid else accessions.find(row.accession)
        found = {patient for name in names for patient in patients[name] if patient}
        if len(found) == 1:
            yield row.place, outcome._replace(patient_id=found.pop(), is_verbatim=True)
        elif found:
            report.several.append(f"{row.place}: several patients have this accession number")
        else:
            report.no_exam.append(f"{row.place}: without a Patient ID, the row is not stored")


def _note_fit(
    report: Report, who: str, matcher: Matcher, outcome: KeptOutcome, settings: EvaluationSettings
) -> None:
    fit, exam = matcher.match(outcome)
    if exam:
        report.matched += 1
        if fit is Fit.NEAREST:
            report.nearest.append(f"{who}, the exam of {exam.day}")
    elif fit is Fit.SEVERAL:
        report.several.append(f"{who} has several; give the row a date or an accession number")
    elif fit is Fit.SEVERAL_PATIENTS:
        report.several.append(f"{who} may be several patients; give the row an accession number")
    else:
        causes = {
            Fit.NO_PATIENT: "has no kept exam",
            Fit.NOT_NAMED: "has no exam with this accession number, UID or study date",
            Fit.OUTSIDE_WINDOW: f"has no exam from {settings.pathology_days_after} days before "
            f"{outcome.day} to {settings.pathology_days_before} days after",
            Fit.TOO_EARLY: f"has no exam {settings.follow_up_days} days or more before this "
            "follow-up",
        }
        report.no_exam.append(f"{who} {causes[fit]}")


def _in_words(report: Report, is_dry_run: bool) -> Iterator[str]:
    yield from report.notes
    yield (
        f"Outcomes: {report.added} new, {report.unchanged} as before, "
        f"{report.removed} earlier ones replaced. Matched to an exam: {report.matched}."
    )
    for name, heading in _HEADINGS.items():
        if lines := getattr(report, name):
            yield f"{heading}: {len(lines)}"
            yield from (f"  {line}" for line in lines[:MAX_LISTED])
            if len(lines) > MAX_LISTED:
                yield f"  and {len(lines) - MAX_LISTED} more, which --json lists"
    if report.no_exam:
        yield "A stored row counts as soon as an exam that it fits is kept."
    if report.left:
        yield (
            f"Earlier outcomes of these patients that the sheet does not mention: {report.left}. "
            "They stay; --replace deletes them."
        )
    if is_dry_run:
        yield "Nothing was stored."
