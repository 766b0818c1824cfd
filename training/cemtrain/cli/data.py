"""`template`, `import` and `check`. None of them imports torch."""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence

from cemnode.cli.terminal import plain
from cemnode.config import read_config
from cemnode.study.header import ImageKind
from cemtrain.data import checks
from cemtrain.data.cdd_cesm import TABLES, import_cdd_cesm
from cemtrain.data.dataset import CaseSet
from cemtrain.data.overview import counts, write_contact_sheet
from cemtrain.data.site.archive import find_views
from cemtrain.data.site.importer import Split, write_dataset
from cemtrain.data.site.labels import read_labels
from cemtrain.data.site.template import write_template
from cemtrain.engine.recipe import read_recipe
from cemtrain.errors import DataError
from cemtrain.pages import markdown


def template(arguments: argparse.Namespace) -> int:
    """`cemtrain template`."""
    views, notes = find_views(
        arguments.source, read_config(arguments.config).rules, list(map(ImageKind, arguments.also))
    )
    write_template(views, arguments.out)
    print(
        f"Wrote a row for each of {len(views)} views. The sheet names patients.", *notes, sep="\n"
    )
    return 0


def import_dicom(arguments: argparse.Namespace) -> int:
    """`cemtrain import dicom`."""
    config = read_config(arguments.config)
    out = arguments.out.resolve()
    views, notes = find_views(arguments.source, config.rules, list(map(ImageKind, arguments.also)))
    sheet = read_labels(arguments.labels, views, arguments.grades_from)
    for problem in sheet.problems:
        print(plain(problem), file=sys.stderr)
    if sheet.problems and not arguments.skip_bad_rows:
        raise DataError("nothing was imported; mend these rows, or pass --skip-bad-rows")
    if not sheet.labels:
        raise DataError("no view has a pathology or a column that starts with bpe")
    key = arguments.key or out.with_name(f"{out.name}-key.csv")
    dataset = write_dataset(sheet.labels, out, key, Split(arguments.folds, arguments.seed), config)
    if unlabelled := len(views) - len(sheet.labels):
        notes.append(f"Left out {unlabelled} views without usable labels.")
    if sheet.ignored_columns:
        notes.append(f"Ignored the columns {plain(', '.join(sheet.ignored_columns))}.")
    refusals = Counter(
        case.cutout.refusal for case in dataset.cases if case.cutout and case.is_refused
    )
    notes += [
        f"{n} views count as misses, as the node refuses them: {why}."
        for why, n in refusals.items()
    ]
    _report(dataset, [*notes, f"{key} leads back to the patients; keep it private."])
    return 0


def import_public(arguments: argparse.Namespace) -> int:
    """`cemtrain import cdd-cesm`."""
    folds = arguments.folds or TABLES / "folds.csv"
    grades = arguments.grades or TABLES / "bpe-model-labelled.csv"
    _report(*import_cdd_cesm(arguments.source, arguments.out, folds, grades))
    return 0


def check(arguments: argparse.Namespace) -> int:
    """`cemtrain check`."""
    dataset = CaseSet.load(arguments.data)
    recipe = read_recipe(arguments.recipe) if arguments.recipe else None
    print(markdown(counts(dataset)))
    print(
        f"\nLook through {write_contact_sheet(dataset, arguments.out or arguments.data / 'check')}."
    )
    checks.check(dataset, recipe)
    print("No patient and no image is in two folds.")
    for fault in [] if recipe else checks.label_leaks(dataset.cases):
        print(f"Recipes that take LE will be refused, as {fault}.")
    return 0


def _report(dataset: CaseSet, notes: Sequence[str]) -> None:
    patients = len({case.patient for case in dataset.cases})
    print(f"Imported {len(dataset.cases)} views of {patients} patients.", *notes, sep="\n")
