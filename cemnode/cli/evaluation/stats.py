"""`cemnode stats`: an evaluation's figures and drift alerts."""

import argparse
import json
import textwrap
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from pathlib import Path

from cemnode.analysis.results import NOTICE
from cemnode.cli.terminal import plain, print_table
from cemnode.config import read_config
from cemnode.errors import CemnodeError
from cemnode.evaluation.drift.alerts import Drift
from cemnode.evaluation.drift.plots import drift_plots
from cemnode.evaluation.figures import tables
from cemnode.evaluation.figures.cohort import Cohort, Grouping, Selection
from cemnode.evaluation.figures.plots import plots
from cemnode.evaluation.figures.report import Report, report
from cemnode.evaluation.pseudonyms import Secrets
from cemnode.evaluation.svg import is_own
from cemnode.store.data_folder import existing_store
from cemnode.store.evaluation.exams import without_collection


@without_collection()
def run(arguments: argparse.Namespace) -> int:
    """Print the figures. Drift is always that of all exams."""
    config = read_config(arguments.config)
    settings = config.require_evaluation()
    selection = _selection(arguments)
    with existing_store(config.node) as data:
        exams = data.exams.load(settings)
        secrets = Secrets.of_node(data.exams.secret_file)
    drift = Drift(exams)
    cohort = Cohort(exams, secrets, selection)
    figures = report(cohort, arguments.json or arguments.disagreements) | drift.as_json()
    if arguments.plots:
        _save(plots(figures) | drift_plots(drift), arguments.plots)
    if arguments.json:
        print(json.dumps(figures, indent=2, allow_nan=False))
    else:
        _print(figures)
    return 0


def _selection(arguments: argparse.Namespace) -> Selection:
    group = None
    if arguments.only:
        grouping, name = arguments.only
        if grouping not in list(Grouping):
            raise CemnodeError(f"--only starts with one of: {', '.join(Grouping)}")
        group = Grouping(grouping), name
    return Selection(arguments.first, arguments.last, group, arguments.detector, arguments.bpe)


def _save(drawn: Mapping[str, str], folder: Path) -> None:
    files = {folder / f"{name}.svg": document for name, document in drawn.items()}
    for path in files:
        if path.is_symlink() or (path.exists() and not is_own(path.read_bytes())):
            raise CemnodeError(f"{path} is not one of these plots; name another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for path, document in files.items():
        path.write_text(document, "utf-8")


def _print(figures: Report) -> None:
    _say(f"{NOTICE} {tables.scope_in_words(figures)}. Intervals are 95%.")
    for warning in figures["warnings"]:
        _say(f"Warning: {warning}")
    for option, key in (("--detector", "detectors"), ("--bpe", "classifiers")):
        for model in figures["models"][key]:
            if model != figures["models"][option.lstrip("-")]:
                words = tables.model_in_words(model)
                _say(f"Not counted: {model['exams']} exams of {words}. {option} ID shows them.")
    for section in tables.sections(figures):
        print(f"\n== {section.title}")
        for part in section.parts:
            print()
            if isinstance(part, str):
                _say(part)
            else:
                _print_table(part)
        if section.shadow and (listed := figures["shadows"][section.shadow].get("disagreements")):
            _print_table(tables.disagreements(listed))
    print("\n== Drift\n")
    for alert in figures["alerts"]:
        _say(f"Alert: {alert['message']}")
    if not figures["alerts"]:
        print("No alert.")
    for scanner, state in figures["drift"]["scanners"].items():
        if not state["has_enough_exams"]:
            _say(f"{scanner} has too few exams to be compared yet: {state['exams']}.")


def _say(text: str) -> None:
    print(textwrap.fill(plain(text), 100))


def _print_table(table: tables.Table) -> None:
    lines: list[Sequence[object]] = [table.header]
    for name, *cells in table.rows:
        lines += zip_longest([name], *(str(cell).splitlines() for cell in cells), fillvalue="")
    print_table(lines)
