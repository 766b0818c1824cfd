"""`import node`. It does not import torch."""

import argparse

from cemnode.cli.terminal import acting_user
from cemnode.config import read_config
from cemnode.evaluation.exams import ExamState
from cemnode.store.audit import Action
from cemnode.store.data_folder import existing_store
from cemtrain.data.node.importer import labelled_exams, write_dataset
from cemtrain.data.overview import counts
from cemtrain.data.site.importer import Target
from cemtrain.data.site.patients import Split
from cemtrain.errors import DataError
from cemtrain.pages import markdown


def import_node(arguments: argparse.Namespace) -> int:
    """`cemtrain import node`."""
    config = read_config(arguments.config)
    settings = config.require_evaluation()
    out = arguments.out.resolve()
    key = arguments.key or out.with_name(f"{out.name}-key.csv")
    with existing_store(config.node) as data:
        exams = data.exams.load(settings, arguments.first, arguments.last)
        if not (labelled := labelled_exams(exams, arguments.normal_by_readers)):
            raise DataError(
                f"none of the {len(exams)} kept exams has crops and a review or outcome"
            )
        target = Target(out, key, Split(arguments.folds, arguments.seed))
        dataset = write_dataset(labelled, data.exams, target)
        detail = f"{len(labelled)} exams as a data set, by {acting_user()}"
        data.audit.note("", Action.EXPORTED, detail)

    cases = dataset.cases
    print(f"Imported {len(cases)} views of {len({case.patient for case in cases})} patients.")
    pending = sum(exam.state is ExamState.PENDING for exam in exams)
    without_crops = sum(not exam.digests and exam.state is not ExamState.PENDING for exam in exams)
    print(
        f"Exams left out: {len(exams) - len(labelled) - without_crops - pending} with neither a "
        f"blind reading nor an outcome, {without_crops} without crops, and {pending} that await a "
        "correction."
    )
    if unboxed := sum(case.pathology == "malignant" and not case.outlines for case in cases):
        print(f"{unboxed} views of breasts with cancer have no box that readers accepted or drew.")
    print(f"{key} leads back to the patients; keep it private.\n\n{markdown(counts(dataset))}")
    return 0
