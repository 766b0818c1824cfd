"""`cemnode analyze`"""

import argparse
import sys

from tqdm import tqdm

from cemnode.analysis.results import NOTICE, Status, StudyResult
from cemnode.api import analyze
from cemnode.pipeline.batch import folder_name
from cemnode.reports import wording


def run(arguments: argparse.Namespace) -> int:
    print(NOTICE)
    cohort = analyze(
        arguments.paths,
        arguments.out,
        config=arguments.config,
        outputs=not arguments.results_only,
        resume=not arguments.again,
        progress=sys.stderr.isatty(),
        on_result=_print,
    )
    for path, reason in cohort.passed_over.items():
        print(f"passed over {str(path)!r}: {reason}", file=sys.stderr)
    return int(any(result.status is Status.FAILED for result in cohort.studies))


def _print(result: StudyResult) -> None:
    tqdm.write(summary(result))
    sys.stdout.flush()


def summary(result: StudyResult) -> str:
    lines = wording.in_brief(result) if result.views else result.reasons
    return "\n  ".join([f"{folder_name(result.study_instance_uid)}: {result.status}", *lines])
