"""`cemnode audit` and `cemnode patients`: what the node has recorded, and of whom."""

import argparse
import json
import shutil
from pathlib import Path

from cemnode.analysis.results import NOTICE
from cemnode.cli.evaluation.patient import export_evaluated
from cemnode.cli.terminal import acting_user, confirm, plain
from cemnode.config import read_config
from cemnode.errors import CemnodeError
from cemnode.store.audit import Action
from cemnode.store.catalogue.lines import moment
from cemnode.store.data_folder import Store, existing_store
from cemnode.store.patients import Holding
from cemnode.store.spool import Spool
from cemnode.store.sql.tables import Spooled

EXPORT_FILE = "patient.json"


def audit(arguments: argparse.Namespace) -> int:
    """Print the audit trail."""
    with existing_store(read_config(arguments.config).node) as data:
        for event in data.audit.events(arguments.study):
            at = moment(event.at).isoformat(timespec="seconds")
            line = {"at": at, "study": event.study_hash, "object": event.object_hash}
            line |= {"action": event.action, "detail": event.detail}
            text = f"{at}  {event.study_hash[:8]:8}  {event.action}: {plain(event.detail)}"
            print(json.dumps(line) if arguments.json else text)
    return 0


def export_patient(arguments: argparse.Namespace) -> int:
    """Print a patient's records as JSON, or write them and their files to an empty folder."""
    out = arguments.out
    with existing_store(read_config(arguments.config).node) as data:
        holdings = data.patients.holdings(arguments.id, arguments.issuer)
        evaluated = data.patients.evaluated(arguments.id, arguments.issuer)
        if not (holdings or evaluated.study_uids):
            data.patients.check_spelling(arguments.id)
            if not evaluated.outcomes:
                raise CemnodeError("the node has nothing of this patient")
        if out:
            out.mkdir(mode=0o700, parents=True, exist_ok=True)
            if any(out.iterdir()):
                raise CemnodeError(f"{out} is not empty; name a new folder")
        studies = [_export(data, each, out, f"study-{n}") for n, each in enumerate(holdings, 1)]
        records = {"notice": NOTICE, "patient_id": arguments.id, "studies": studies}
        text = json.dumps(records | export_evaluated(data, evaluated, out), indent=2)
        count = len({*evaluated.study_uids, *(holding.study.uid for holding in holdings)})
        data.audit.note("", Action.EXPORTED, f"a patient with {count} studies, by {acting_user()}")
    if out:
        (out / EXPORT_FILE).touch(mode=0o600)
        (out / EXPORT_FILE).write_text(text + "\n")
    print(f"Wrote {count} studies to {out}; start with {EXPORT_FILE}." if out else text)
    return 0


def erase_patient(arguments: argparse.Namespace) -> int:
    """Delete all of a patient, and keep the patient out from now on."""
    with existing_store(read_config(arguments.config).node) as data:
        holdings = data.patients.holdings(arguments.id, arguments.issuer)
        names = sorted({image.patient_name for each in holdings for image in each.images})
        uids = {holding.study.uid for holding in holdings}
        uids.update(data.patients.evaluated(arguments.id, arguments.issuer).study_uids)
        confirm(f"Erase {len(uids)} studies of {names or repr(arguments.id)}?", arguments.yes)
        count = data.patients.erase(arguments.id, acting_user(), arguments.issuer, arguments.force)
    print(f"Erased {count} studies. This patient's objects are discarded until patients lift.")
    print("The PACS keeps what it has.")
    return 0


def lift_erasure(arguments: argparse.Namespace) -> int:
    """Accept an erased patient's objects again."""
    with existing_store(read_config(arguments.config).node) as data:
        data.patients.lift(arguments.id, acting_user(), arguments.issuer)
    print("This patient's objects are accepted again.")
    return 0


def _export(data: Store, holding: Holding, out: Path | None, folder: str) -> dict[str, object]:
    def copied(spool: Spool, row: Spooled, name: str) -> str | None:
        if not (out and spool.is_intact(row.stored)):
            return None
        (out / folder).mkdir(mode=0o700, exist_ok=True)
        shutil.copy(spool.path(row.file), out / folder / name)  # with its private mode
        return f"{folder}/{name}"

    detail = data.catalogue.detail(holding.study.uid).model_dump(mode="json")
    images = [
        {
            "uid": image.uid,
            "label": image.label,
            "patient_name": image.patient_name,
            "sender": image.sender,
            "received": moment(image.received_at).isoformat(timespec="seconds"),
            "file": copied(data.images.spool, image, f"received-{number}.dcm"),
        }
        for number, image in enumerate(holding.images, 1)
    ]
    versions = [
        {
            "number": version.number,
            "withdrawal": version.withdrawal,
            "issued_for": json.loads(version.subject).get("attributes"),
            "result": json.loads(version.result or "null"),
            "deliveries": [d for d in detail["deliveries"] if d["version"] == version.number],
            "files": [
                copied(data.outbox.spool, output, f"v{version.number}-{output.kind}-{number}.dcm")
                for number, output in enumerate(version.outputs, 1)
            ],
        }
        for version in holding.versions
    ]
    # Of a study that is shared with another patient, the listing may be the other's.
    shown = () if holding.is_shared else ("state", "accession", "study_date", "timeline")
    return {key: detail[key] for key in ("uid", *shown)} | {"images": images, "versions": versions}
