"""`cemnode analyze`"""

import argparse
import sys

from tqdm import tqdm

from cemnode.analysis.results import NOTICE, Status, StudyResult
from cemnode.api import analyze
from cemnode.pipeline.result_folder import folder_name
from cemnode.reports import wording
from cemnode.store.states import State


def run(arguments: argparse.Namespace) -> int:
    """Returns 1 if a study failed or lacks an output."""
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
    for uid, reason in cohort.unbuilt.items():
        print(f"{folder_name(uid)}: {reason}", file=sys.stderr)
    has_failure = any(result.status is Status.FAILED for result in cohort.studies)
    return int(has_failure or bool(cohort.unbuilt))


def _print(result: StudyResult) -> None:
    tqdm.write(summary(result))
    sys.stdout.flush()


def summary(result: StudyResult) -> str:
    """A result in a few lines for the terminal."""
    lines = wording.in_brief(result) if result.views else result.reasons
    return "\n  ".join([f"{folder_name(result.study_instance_uid)}: {State.of(result)}", *lines])
