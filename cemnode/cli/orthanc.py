"""`cemnode orthanc`"""

import argparse
from collections import Counter
from contextlib import AbstractContextManager
from datetime import date, timedelta

from tqdm import tqdm

from cemnode.config import LOOPBACK, Config, is_remote, reachable, read_config
from cemnode.config.peers import OrthancSettings
from cemnode.errors import CemnodeError
from cemnode.net.orthanc import Orthanc, open_orthanc
from cemnode.service.backfill import Backfill
from cemnode.store.data_folder import existing_store
from cemnode.store.states import State


def orthanc_of(config: Config) -> AbstractContextManager[Orthanc]:
    """The Orthanc under `[orthanc]`, or else one on this machine."""
    return open_orthanc(config.orthanc or OrthancSettings())


def listed_title(orthanc: Orthanc, config: Config) -> str:
    """Orthanc's AE title. Raises `CemnodeError` unless it is among the sources."""
    if (title := orthanc.ae_title) not in {source.ae_title for source in config.sources}:
        raise CemnodeError(f"the node would refuse Orthanc; list {title!r} under [[sources]]")
    return title


def register(arguments: argparse.Namespace) -> int:
    """Add the node to Orthanc's modalities, and have Orthanc echo it."""
    config = read_config(arguments.config)
    node = config.node
    host = arguments.host or reachable(node.host)
    if not node.port:
        raise CemnodeError("Orthanc needs a fixed port; set one under [node]")
    if config.orthanc and is_remote(config.orthanc.url) and host == LOOPBACK and not arguments.host:
        raise CemnodeError("Orthanc is on another machine; give this one's address with --host")
    with orthanc_of(config) as orthanc:
        listed_title(orthanc, config)
        orthanc.register(node.ae_title, host, node.port, tls=bool(node.tls))
        print(f"Orthanc knows {node.ae_title} at {host}:{node.port} as {orthanc.modality!r}.")
        print("It forgets that at a restart, unless its DicomModalitiesInDatabase is true.")
        is_reached = orthanc.reaches_the_node()
    print(
        "Its echo reaches the node." if is_reached else "Its echo fails; is cemnode serve running?"
    )
    return 0


def backfill(arguments: argparse.Namespace) -> int:
    """Send the studies of a span of days through the node. Returns 1 if one failed."""
    config = read_config(arguments.config)
    outcomes = Counter[str]()
    if arguments.first > (last := arguments.last):
        raise CemnodeError("--from is after --to")
    if arguments.silent:
        config.require_evaluation()
    if arguments.silent and config.destinations and last >= date.today():
        print("Today's studies are passed over, as their results may yet be wanted.")
        last = date.today() - timedelta(days=1)
    span = (last - arguments.first).days
    with orthanc_of(config) as orthanc, existing_store(config.node) as data:
        listed_title(orthanc, config)
        options = arguments.dry_run, arguments.silent, arguments.again
        work = Backfill(config, data, orthanc, arguments.spare_gigabytes * 1e9, *options)
        try:
            with tqdm(range(span + 1), unit="day", disable=None) as days:
                for day in (arguments.first + timedelta(days=number) for number in days):
                    for orthanc_id, uid in orthanc.mammography_studies(day).items():
                        outcomes[work.one_study(orthanc_id, uid)] += 1
                        days.set_postfix_str(f"{day}: {_counts(outcomes)}")
        finally:
            print(f"Mammography studies: {_counts(outcomes) or 'none'}.")
    return int(bool(outcomes[State.FAILED]))


def _counts(outcomes: Counter[str]) -> str:
    return ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items())
