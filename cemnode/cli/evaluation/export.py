"""`cemnode export`"""

import argparse
from collections import Counter
from functools import cache

from cemnode.cli.evaluation.tables import Tables
from cemnode.cli.terminal import acting_user
from cemnode.config import read_config
from cemnode.errors import CemnodeError
from cemnode.evaluation.pseudonyms import Secrets
from cemnode.spreadsheet import may_replace, write_csv
from cemnode.store.audit import Action
from cemnode.store.data_folder import existing_store
from cemnode.store.evaluation.exams import without_collection
from cemnode.store.evaluation.exporting import load_export


def run(arguments: argparse.Namespace) -> int:
    """Write the four tables, in the place of those of an earlier export."""
    config = read_config(arguments.config)
    settings = config.require_evaluation()
    out = arguments.out
    first = arguments.first
    last = arguments.last
    if first and last and first > last:
        raise CemnodeError("--from is after --to")
    for file, header in Tables.HEADERS.items():
        if not may_replace(out / file, header.split(), has_more_columns=True):
            raise CemnodeError(f"{out / file} is not from an earlier export; name another folder")
    form = "identified" if arguments.identified else "pseudonymised"
    with existing_store(config.node) as data, without_collection():
        entries = load_export(data.exams, settings, first, last)
        name = _as_it_is if arguments.identified else Secrets.open(data.exams.secret_file).name
        span = f"from {first or 'the first'} to {last or 'the last'}"
        detail = f"{len(entries)} studies {span}, {form}, by {acting_user()}"
        data.audit.note("", Action.EXPORTED, detail)
        out.mkdir(mode=0o700, parents=True, exist_ok=True)
        for file, rows in Tables(entries, cache(name)).all().items():
            write_csv(out / file, rows)
    left_out = Counter(entry.left_out for entry in entries if entry.left_out)
    print(f"Wrote {len(entries)} studies to {out}, {form}.")
    if left_out:
        counts = ", ".join(f"{count} {why.replace('_', ' ')}" for why, count in left_out.items())
        print(f"Left out of the results: {counts}. studies.csv has the reason for each.")
    return 0


def _as_it_is(kind: str, value: str) -> str:
    return value
