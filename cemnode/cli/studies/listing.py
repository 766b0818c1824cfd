"""`cemnode studies list`. Scripts call it often, so it imports no more than it needs."""

import argparse
import json

from cemnode.cli.studies import CLOCK
from cemnode.cli.terminal import print_table
from cemnode.config import read_config
from cemnode.store.catalogue import Catalogue
from cemnode.store.opening import existing_database
from cemnode.store.states import State


def list_studies(arguments: argparse.Namespace) -> int:
    """Print the studies that fit a search."""
    state = State(arguments.state) if arguments.state else None
    words = " ".join(arguments.words)
    with existing_database(read_config(arguments.config).node) as (database, _):
        lines = Catalogue(database).search(words, state, arguments.limit, arguments.offset)
    if arguments.json:
        print(json.dumps([line.model_dump(mode="json") for line in lines], indent=2))
        return 0
    rows = [
        (f"{s.last_received:{CLOCK}}", s.state, s.patient_name, s.patient_id, s.accession, s.uid)
        for s in lines
    ]
    print_table([("LAST IMAGE", "STATE", "PATIENT", "ID", "ACCESSION", "STUDY UID"), *rows])
    return 0
