"""The commands that run a node and look after its studies."""

import argparse
from datetime import date
from pathlib import Path

from cemnode.cli.parsers import Commands, count, day
from cemnode.store.states import State


def add_commands(commands: Commands) -> None:
    """Add them all."""
    _add_running(commands)
    _add_files(commands)
    _add_studies(commands.group("studies", "see and steer what the node has received"))
    _add_patients(commands.group("patients", "export or erase all that the node has of a patient"))
    command = commands.add("audit", "print what was received, sent and deleted", "records.audit")
    command.add_argument("--study", metavar="UID", help="also one that has been deleted")
    command.add_argument("--json", action="store_true", help="one JSON object a line")
    _add_orthanc(commands.group("orthanc", "work with the Orthanc under [orthanc]"))


def _add_running(commands: Commands) -> None:
    commands.add("init", "write a commented configuration")
    commands.add("check", "try the configuration, the models and each destination")
    commands.add("serve", "receive studies and send results until stopped")
    commands.add("health", "exit with 0 if the running node is ready")


def _add_files(commands: Commands) -> None:
    summary = "analyse DICOM files, and write one folder per study"
    analyze = commands.add("analyze", summary, configured=False)
    analyze.add_argument("--out", type=Path, required=True, metavar="DIR")
    analyze.add_argument("--again", action="store_true", help="also redo the finished studies")
    analyze.add_argument("--results-only", action="store_true", help="no DICOM outputs or previews")
    summary = "show how files would be classified and paired, without patient data"
    inspect = commands.add("inspect", summary, configured=False)
    inspect.add_argument("--names", action="store_true", help="add file names, which may identify")
    for command in (analyze, inspect):
        command.add_argument("paths", type=Path, nargs="+", metavar="PATH", help="files or folders")
        command.add_argument("--config", type=Path, metavar="FILE", help="for its rules and models")


def _add_studies(commands: Commands) -> None:
    def add(name: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add(name, summary, f"studies.one_study.{name}_study")
        command.add_argument("uid", metavar="UID", help="the Study Instance UID")
        command.add_argument("--json", action="store_true")
        return command

    command = commands.add(
        "list", "list studies, newest first", "studies.listing.list_studies", reads_dicom=False
    )
    command.add_argument(
        "words", nargs="*", metavar="WORD", help="of a name, ID, accession or date"
    )
    command.add_argument("--state", choices=[state.value for state in State], type=str.lower)
    command.add_argument("--limit", type=count, default=50, metavar="N", help="default: 50")
    command.add_argument("--offset", type=count, default=0, metavar="N")
    command.add_argument("--json", action="store_true")
    add("show", "show a study's result, images, deliveries and timeline")
    command = add("resend", "send the same objects of the latest version again")
    command.add_argument("--to", default="", metavar="NAME", help="one destination; default: all")
    add("reprocess", "analyse a study at once, and issue a new version")
    add("withdraw", "tell the destinations not to use a study's result")
    command = add("exclude", "stop using an image, and issue a result without it")
    meaning = "its SOP Instance UID; may be repeated"
    command.add_argument("--image", action="append", required=True, metavar="UID", help=meaning)
    command.add_argument("--undo", action="store_true", help="use it again")
    command = add("resolve", "decide between copies of an image that contradict each other")
    command.add_argument("--keep", type=_choice, required=True, metavar="earlier|later|NUMBER")
    command.add_argument("--shown", metavar="CODE", help="only if the copies are those shown")
    _add_yes(command)
    command = add("delete", "delete a study from the node; the PACS keeps what it has")
    command.add_argument("--force", action="store_true", help="even if it is not yet delivered")
    command.add_argument("--forget", action="store_true", help="report it anew if it comes again")


def _add_patients(commands: Commands) -> None:
    def add(name: str, summary: str, function: str) -> argparse.ArgumentParser:
        command = commands.add(name, summary, f"records.{function}")
        command.add_argument("id", type=str.strip, metavar="ID", help="the Patient ID")
        command.add_argument("--issuer", default="", help="if two issuers use that ID")
        return command

    command = add("export", "print a patient's records as JSON", "export_patient")
    command.add_argument("--out", type=Path, metavar="DIR", help="write them here, with the files")
    command = add("erase", "delete a patient, and discard what comes later", "erase_patient")
    meaning = "even with an unsent withdrawal, or under an ID that seems mistyped"
    command.add_argument("--force", action="store_true", help=meaning)
    _add_yes(command)
    add("lift", "accept an erased patient's objects again", "lift_erasure")


def _add_yes(command: argparse.ArgumentParser) -> None:
    command.add_argument("--yes", action="store_true", help="do not ask before deleting")


def _add_orthanc(commands: Commands) -> None:
    command = commands.add("register", "add the node to Orthanc's modalities", "orthanc.register")
    command.add_argument("--host", help="this machine's address, as Orthanc reaches it")
    command = commands.add("backfill", "send earlier CEM studies through", "orthanc.backfill")
    command.add_argument("--from", dest="first", type=day, required=True, metavar="YYYY-MM-DD")
    command.add_argument("--to", dest="last", type=day, default=date.today(), metavar="YYYY-MM-DD")
    command.add_argument("--dry-run", action="store_true", help="count, and send nothing")
    meaning = "only keep the exams for the evaluation; no result goes to any destination"
    command.add_argument("--silent", action="store_true", help=meaning)
    command.add_argument("--again", action="store_true", help="also the studies that are done")
    meaning = "stop when less disk is free; default: 5"
    command.add_argument("--spare-gigabytes", type=float, default=5, metavar="N", help=meaning)


def _choice(text: str) -> str | int:
    if text in ("earlier", "later"):
        return text
    if not (text.isdigit() and count(text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not earlier, later or the number of a copy")
    return int(text)
