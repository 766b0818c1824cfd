"""`cemnode analyze`"""

import argparse
import sys

from tqdm import tqdm

from cemnode.analysis.results import NOTICE, Status, StudyResult
from cemnode.config import Config, read_config
from cemnode.errors import CemnodeError
from cemnode.node.batch import analyse_into, find_studies, folder_name
from cemnode.node.pipeline import open_pipeline
from cemnode.reports import wording


def run(arguments: argparse.Namespace) -> int:
    config = read_config(arguments.config) if arguments.config else Config()
    studies, unreadable = find_studies(arguments.paths, config.rules, arguments.out)
    for path, reason in unreadable.items():
        print(f"passed over {str(path)!r}: {reason}", file=sys.stderr)
    if not studies:
        raise CemnodeError("no DICOM study was found")
    print(NOTICE)
    any_failed = False
    with open_pipeline(config) as pipeline:
        for files in tqdm(studies, unit="study", disable=len(studies) == 1 or None):
            result = analyse_into(arguments.out, files, pipeline, config.outputs)
            tqdm.write(summary(result))
            any_failed |= result.status is Status.FAILED
    return int(any_failed)


def summary(result: StudyResult) -> str:
    lines = [f"{folder_name(result.study_instance_uid)}: {result.status}"]
    if result.views:
        lines += [wording.headline(result), wording.bpe_summary(result)]
        lines += [f"Missing views: {', '.join(result.missing_views)}"] * bool(result.missing_views)
    return "\n  ".join([*lines, *result.reasons])
