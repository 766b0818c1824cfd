"""The commands that show or steer one study."""

import argparse
import json
from collections.abc import Callable, Iterator

from pydantic_core import to_json

from cemnode.analysis.results import NOTICE
from cemnode.cli.studies import CLOCK
from cemnode.cli.terminal import acting_user, confirm, plain, print_table, will_ask
from cemnode.config import Config, read_config
from cemnode.errors import CemnodeError, UnknownStudy
from cemnode.reports import wording
from cemnode.store.catalogue.lines import StudyDetail
from cemnode.store.data_folder import Store, existing_store
from cemnode.store.evaluation.exams import OpenExam
from cemnode.store.sql.tables import Request
from cemnode.store.states import State

WITHDRAWAL_WAITS = (
    "The PACS still has its report. Send the node any image of the study, and a withdrawal follows"
)


def show_study(arguments: argparse.Namespace) -> int:
    """Print all there is to know of one study."""
    with existing_store(read_config(arguments.config).node) as data:
        if not data.studies.find(arguments.uid) and (kept := data.exams.open(arguments.uid)):
            _show_exam(kept, arguments.json)
            return 0
        study = data.catalogue.detail(arguments.uid)
    if arguments.json:
        print(study.model_dump_json(indent=2))
        return 0
    print("\n".join(plain(line) for line in _summary(study) if line))
    _print_disputes(study)
    tables: dict[str, list[tuple[str, ...]]] = {
        "Images": [(each.label, each.use, each.uid) for each in study.images],
        "Deliveries": [
            (d.destination, f"v{d.version}", d.output, d.state, d.error or "")
            for d in study.deliveries
        ],
        "Timeline": [(f"{each.at:{CLOCK}}", each.action, each.detail) for each in study.timeline],
    }
    for title, rows in tables.items():
        print(f"\n{title}{'' if rows else ': none'}")
        print_table(rows, indent="  ")
    return 0


def _show_exam(kept: OpenExam, as_json: bool) -> None:
    exam = kept.exam
    images = [
        {"label": f"{role} {view.label}", "uid": uid}
        for view in kept.views
        for role, uid in view.uids.items()
    ]
    state = State.of(kept.result) if kept.result else State.WITHDRAWN
    if as_json:
        study = {"uid": exam.study_uid, "state": state, "has_files": False}
        named = {"patient_id": exam.patient_id, "accession": exam.accession}
        rest = {"study_date": f"{exam.day:%Y%m%d}", "result": kept.result, "images": images}
        print(to_json(study | named | rest, indent=2).decode())
        return
    print(plain(f"ID {exam.patient_id}, accession {exam.accession}, {exam.day}"))
    print(f"State: {state}. Its files have gone, and its exam is kept.")
    if kept.result:
        print("\n".join(map(plain, [NOTICE, *wording.in_brief(kept.result)])))
    print(f"\nImages{'' if images else ': none'}")
    print_table((list(image.values()) for image in images), indent="  ")


def _summary(study: StudyDetail) -> Iterator[str]:
    yield f"{study.patient_name}, ID {study.patient_id}, accession {study.accession}"
    yield f"State: {study.state}"
    yield study.note
    if study.next_step:
        yield f"Next: {study.next_step}"
    for number, patient in enumerate(study.patients):
        objects = f"stray objects {', '.join(patient.uids)}" if number else "most objects"
        yield f"Patient {patient.name}, ID {patient.id}, born {patient.birth_date}: {objects}"
    if study.version:
        yield f"Version {study.version}"
    if study.withdrawal:
        yield wording.withdrawal_headline(study.withdrawal)
    if study.result:
        yield NOTICE
        yield from wording.in_brief(study.result)


def _print_disputes(study: StudyDetail) -> None:
    for copies in study.disputes:
        rows = [
            ("", *(f"Copy {number}" for number, _ in enumerate(copies, 1))),
            ("Received", *(f"{each.received:{CLOCK}} from {each.sender}" for each in copies)),
            *((name, *(each.differing[name] for each in copies)) for name in copies[0].differing),
            ("Study", *("this" if c.study_uid == study.uid else c.study_uid for c in copies)),
            ("SOP Instance UID", *(each.uid for each in copies)),
        ]
        print()
        print_table(rows, indent="  ")
    if study.disputes:
        print(f"\ncemnode studies resolve {plain(study.uid)} --shown {study.shown} --keep NUMBER")


def _action(act: Callable[[argparse.Namespace, Config, Store, str], str]) -> Callable[..., int]:
    """A command from a function that is told who asks, and returns what it has done."""

    def run(arguments: argparse.Namespace) -> int:
        config = read_config(arguments.config)
        with existing_store(config.node) as data:
            try:
                done = act(arguments, config, data, acting_user())
            except UnknownStudy:
                if data.exams.has(arguments.uid):
                    raise CemnodeError("the study's files have gone; send it again first") from None
                raise
        print(json.dumps({"uid": arguments.uid, "done": done}) if arguments.json else f"{done}.")
        return 0

    return run


@_action
def resend_study(arguments: argparse.Namespace, config: Config, data: Store, by: str) -> str:
    """Queue the version in force again."""
    if count := data.outbox.resend(arguments.uid, config, arguments.to, by):
        return f"Queued {count} objects for the running node to send"
    return "Some of its files are damaged, so the running node issues a new version"


@_action
def reprocess_study(arguments: argparse.Namespace, _: Config, data: Store, by: str) -> str:
    """Ask for a new version."""
    data.studies.request(arguments.uid, Request.AGAIN, by)
    return "Queued for the running node to analyse"


@_action
def withdraw_study(arguments: argparse.Namespace, _: Config, data: Store, by: str) -> str:
    """Take the result back."""
    if not data.studies.find(arguments.uid):
        is_owed = data.deleted.withdraw(arguments.uid, by)
        return f"Withdrawn here. {WITHDRAWAL_WAITS}" if is_owed else "Withdrawn"
    data.studies.request(arguments.uid, Request.WITHDRAW, by)
    return "Stopped what is unsent, and queued a withdrawal for the running node to send"


@_action
def exclude_study(arguments: argparse.Namespace, _: Config, data: Store, by: str) -> str:
    """Stop using some of a study's objects, or use them again."""
    uid = arguments.uid
    study = data.studies.find(uid)
    stored = {image.uid for image in data.images.of(study)} if study else set()
    gone = [each for each in arguments.image if each not in stored] if data.exams.has(uid) else []
    is_owed = bool(gone) and data.deleted.exclude(uid, gone, by, arguments.undo)
    if present := [each for each in arguments.image if each not in gone]:
        data.disputes.exclude(uid, present, by, arguments.undo)
    if study:
        return f"{'Included' if arguments.undo else 'Excluded'}, and queued the study for analysis"
    if arguments.undo:
        return "Included. The study's files have gone, so send it again"
    done = "Excluded from the kept exam"
    if data.studies.is_withdrawn(uid):
        done += ", which is withdrawn until the whole study is sent again"
    return f"{done}. {WITHDRAWAL_WAITS}" if is_owed else done


@_action
def resolve_study(arguments: argparse.Namespace, _: Config, data: Store, by: str) -> str:
    """Keep one of the copies that contradict each other."""
    shown = arguments.shown
    if will_ask(arguments.yes) and (study := data.catalogue.detail(arguments.uid)).disputes:
        _print_disputes(study)
        confirm(f"Keep copy {arguments.keep!r} of each, and delete the others?", arguments.yes)
        shown = shown or study.shown
    count = data.disputes.resolve(arguments.uid, arguments.keep, by, shown)
    return f"Deleted {count} copies, and queued the study for analysis"


@_action
def delete_study(arguments: argparse.Namespace, _: Config, data: Store, by: str) -> str:
    """Delete a study from the node."""
    data.retention.delete(arguments.uid, by, arguments.force, arguments.forget)
    return "Deleted"
