"""The arguments of the commands that feed an evaluation and take data from it."""

from pathlib import Path

from cemnode.cli.parsers import Commands, add_days
from cemnode.evaluation.sheets.options import add_sheet_options


def add_commands(commands: Commands) -> None:
    """Add `outcomes import`, `export` and `shadow run`."""
    outcomes = commands.group("outcomes", "give the evaluation pathology and follow-up")
    summary = "read a CSV or xlsx sheet of outcomes, and say which rows fit no exam or several"
    command = outcomes.add("import", summary, "evaluation.outcomes.run")
    command.add_argument("sheet", type=Path, metavar="SHEET")
    meaning = "delete all earlier outcomes of the sheet's patients"
    command.add_argument("--replace", action="store_true", help=meaning)
    command.add_argument("--dry-run", action="store_true", help="report, and store nothing")
    command.add_argument("--json", action="store_true")
    add_sheet_options(command)

    summary = "write the evaluation's studies, breasts, lesions and reviews as CSV tables"
    command = commands.add("export", summary, "evaluation.export.run")
    command.add_argument("--out", type=Path, required=True, metavar="DIR")
    add_days(command)
    meaning = "write IDs, accession numbers, UIDs and readers' names, and not pseudonyms"
    command.add_argument("--identified", action="store_true", help=meaning)

    shadow = commands.group("shadow", "try other bundles on the evaluation's exams")
    summary = "run the shadow bundles over the kept crops that they have not seen"
    command = shadow.add("run", summary, "evaluation.shadow.run")
    command.add_argument("names", nargs="*", metavar="NAME", help="default: all shadows")
    add_days(command)
    command.add_argument("--again", action="store_true", help="also over those that they have")
