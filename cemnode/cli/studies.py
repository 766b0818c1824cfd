"""`cemnode studies`. It works on the database, whether or not a node runs."""

import argparse
import getpass
import json
from collections.abc import Callable

from cemnode.analysis.results import NOTICE
from cemnode.cli.terminal import plain, print_table
from cemnode.config import Config, read_config
from cemnode.reports import wording
from cemnode.store.data_folder import Store, existing_store
from cemnode.store.states import State
from cemnode.store.tables import Request

CLOCK = "%Y-%m-%d %H:%M:%S"


def list_studies(arguments: argparse.Namespace) -> int:
    words, state = " ".join(arguments.words), arguments.state and State(arguments.state)
    with existing_store(read_config(arguments.config).node) as data:
        lines = data.catalogue.search(words, state, arguments.limit, arguments.offset)
    if arguments.json:
        print(json.dumps([line.model_dump(mode="json") for line in lines], indent=2))
        return 0
    rows = [
        (f"{s.last_received:{CLOCK}}", s.state, s.patient_name, s.patient_id, s.accession, s.uid)
        for s in lines
    ]
    print_table([("LAST IMAGE", "STATE", "PATIENT", "ID", "ACCESSION", "STUDY UID"), *rows])
    return 0


def show_study(arguments: argparse.Namespace) -> int:
    with existing_store(read_config(arguments.config).node) as data:
        study = data.catalogue.story(arguments.uid)
    if arguments.json:
        print(study.model_dump_json(indent=2))
        return 0
    lines = [f"{study.patient_name}, ID {study.patient_id}, accession {study.accession}"]
    lines += [f"State: {study.state}", study.note]
    if study.result:
        lines += [NOTICE, *wording.in_brief(study.result)]
    print("\n".join(map(plain, filter(None, lines))))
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


def _action(act: Callable[[argparse.Namespace, Config, Store, str], str]) -> Callable[..., int]:
    def run(arguments: argparse.Namespace) -> int:
        config = read_config(arguments.config)
        with existing_store(config.node) as data:
            done = act(arguments, config, data, f"{_user()} at the command line")
        print(json.dumps({"uid": arguments.uid, "done": done}) if arguments.json else f"{done}.")
        return 0

    return run


@_action
def resend_study(arguments: argparse.Namespace, config: Config, data: Store, by: str) -> str:
    count = data.outbox.resend(arguments.uid, config, arguments.to, by)
    return f"Queued {count} objects for the running node to send"


@_action
def reprocess_study(arguments: argparse.Namespace, _: Config, data: Store, by: str) -> str:
    data.studies.request(arguments.uid, Request.AGAIN, by)
    return "Queued for the running node to analyse"


@_action
def resolve_study(arguments: argparse.Namespace, _: Config, data: Store, by: str) -> str:
    data.images.resolve(arguments.uid, arguments.keep == "later", by)
    return f"Kept the {arguments.keep} copies, and queued the study for analysis"


@_action
def delete_study(arguments: argparse.Namespace, _: Config, data: Store, by: str) -> str:
    data.retention.delete(arguments.uid, by, arguments.force, arguments.forget)
    return "Deleted"


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "a user"
