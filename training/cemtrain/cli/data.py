"""`template`, `import` and `check`. None of them imports torch."""

import argparse
import sys
from collections import Counter
from collections.abc import Sequence
from typing import TextIO

from cemnode.cli.terminal import plain
from cemnode.config import Config, read_config
from cemnode.config.evaluation import EvaluationSettings
from cemnode.evaluation.sheets.options import SheetOptions
from cemnode.study.header import ImageKind
from cemtrain.data import checks
from cemtrain.data.cdd_cesm import TABLES, import_cdd_cesm
from cemtrain.data.contact_sheet import write_contact_sheet
from cemtrain.data.dataset import CaseSet
from cemtrain.data.drawings.coco import read_coco
from cemtrain.data.drawings.masks import read_masks
from cemtrain.data.labels.from_drawings import add_archive_drawings, add_exported_drawings
from cemtrain.data.labels.from_sheets import add_sheet
from cemtrain.data.labels.statements import Statements
from cemtrain.data.overview import counts, remarks, save_import_notes
from cemtrain.data.site.archive import Archive, read_archive
from cemtrain.data.site.importer import Target, write_dataset
from cemtrain.data.site.patients import Split
from cemtrain.data.site.template import write_template
from cemtrain.engine.recipe import read_recipe
from cemtrain.errors import DataError
from cemtrain.pages import markdown


def template(arguments: argparse.Namespace) -> int:
    """`cemtrain template`."""
    archive = _archive(arguments, read_config(arguments.config))
    write_template(archive.views, arguments.out)
    print(f"Wrote a row for each of {len(archive.views)} views. The sheet names patients.")
    _print_all(archive.notes)
    return 0


def import_dicom(arguments: argparse.Namespace) -> int:
    """`cemtrain import dicom`."""
    config = read_config(arguments.config)
    out = arguments.out.resolve()
    key = arguments.key or out.with_name(f"{out.name}-key.csv")
    archive = _archive(arguments, config)
    statements = _statements(arguments, archive, config)
    _print_all(statements.problems, sys.stderr)
    if statements.problems and not arguments.skip_bad_rows:
        raise DataError("nothing was imported; mend these labels, or pass --skip-bad-rows")
    if not statements.usable:
        raise DataError("no view has a pathology or a BPE grade; give them with --labels")
    target = Target(out, key, Split(arguments.folds, arguments.seed))
    dataset, misplaced = write_dataset(statements.usable, target, config, arguments.skip_bad_rows)
    _print_all(misplaced, sys.stderr)
    notes = _notes(archive, statements, len(dataset.cases))
    save_import_notes(dataset, notes)
    _report(
        dataset, [*notes, *remarks(dataset), f"{key} leads back to the patients; keep it private."]
    )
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


def _archive(arguments: argparse.Namespace, config: Config) -> Archive:
    return read_archive(arguments.source, config.rules, list(map(ImageKind, arguments.also)))


def _statements(arguments: argparse.Namespace, archive: Archive, config: Config) -> Statements:
    options = SheetOptions.from_arguments(arguments)
    window = config.evaluation or EvaluationSettings()
    statements = Statements()
    for path in arguments.labels:
        if path.is_dir():
            add_exported_drawings(statements, read_masks(path), archive.views, options)
        elif path.suffix.lower() == ".json":
            add_exported_drawings(statements, read_coco(path), archive.views, options)
        else:
            add_sheet(statements, path, archive.views, options, window, arguments.grades_from)
    if not arguments.no_archive_drawings:
        add_archive_drawings(statements, archive, options)
    statements.check()
    return statements


def _notes(archive: Archive, statements: Statements, imported: int) -> list[str]:
    """What was read, and what was left out. They name no patient."""
    spoilt = sum(view.breast in statements.spoilt for view in archive.views)
    usable = len(statements.usable)
    left_out = statements.left_out | Counter(
        {
            "views whose labels have a problem": spoilt + usable - imported,
            "views without a pathology or a BPE grade": len(archive.views) - spoilt - usable,
        }
    )
    counted = [f"Left out {count} {what}." for what, count in left_out.items()]
    return [*archive.notes, *statements.notes, *counted]


def _report(dataset: CaseSet, notes: Sequence[str]) -> None:
    patients = len({case.patient for case in dataset.cases})
    _print_all([f"Imported {len(dataset.cases)} views of {patients} patients.", *notes])


def _print_all(lines: Sequence[str], file: TextIO | None = None) -> None:
    for line in lines:
        print(plain(line), file=file)
