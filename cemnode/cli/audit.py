"""`cemnode audit`"""

import argparse
import json

from cemnode.cli.terminal import plain
from cemnode.config import read_config
from cemnode.store.catalogue import moment
from cemnode.store.data_folder import existing_store


def run(arguments: argparse.Namespace) -> int:
    with existing_store(read_config(arguments.config).node) as data:
        for event in data.audit.events(arguments.study):
            at = moment(event.at).isoformat(timespec="seconds")
            line = {"at": at, "study": event.study_hash, "object": event.object_hash}
            line |= {"action": event.action, "detail": event.detail}
            text = f"{at}  {event.study_hash[:8]:8}  {event.action}: {plain(event.detail)}"
            print(json.dumps(line) if arguments.json else text)
    return 0
