"""The arguments of `template`, `import` and `check`."""

import argparse
from pathlib import Path

from cemnode.evaluation.sheets.options import add_sheet_options
from cemtrain.cli.parsers import Commands, lazily


def add_commands(commands: Commands, layouts: Commands) -> None:
    """`layouts` are the sub-commands of `import`."""
    template = commands.add_parser("template", help="write a label sheet for a DICOM archive")
    template.add_argument("source", type=Path, help="the archive's folder")
    template.add_argument("--out", type=Path, required=True, help="an .xlsx or .csv file")
    template.set_defaults(command=lazily("data.template"))

    dicom = layouts.add_parser("dicom", help="from a DICOM archive and its labels")
    public = layouts.add_parser("cdd-cesm", help="from the CDD-CESM download")
    for command, name in ((dicom, "import_dicom"), (public, "import_public")):
        command.add_argument("source", type=Path, help="a folder")
        command.add_argument("--out", type=Path, required=True, help="the data set's folder")
        command.set_defaults(command=lazily(f"data.{name}"))
    public.add_argument("--folds", type=Path, help="a table of Patient_ID and fold")
    public.add_argument("--grades", type=Path, help="a table of Image_name and BPE readings")
    dicom.add_argument(
        "--labels",
        type=Path,
        action="append",
        default=[],
        help="an .xlsx or .csv sheet, a COCO .json file or a folder of masks; may be repeated",
    )
    dicom.add_argument(
        "--no-archive-drawings", action="store_true", help="pass over its DICOM SR and SEG"
    )
    add_sheet_options(dicom)
    dicom.add_argument("--grades-from", type=int, choices=[0, 1], help="the number of minimal BPE")
    dicom.add_argument("--skip-bad-rows", action="store_true", help="leave their views out")
    add_target(dicom)
    for command in (template, dicom):
        command.add_argument("--config", type=Path, help="the node's configuration, for its rules")
        command.add_argument(
            "--also",
            nargs="+",
            default=[],
            choices=["implant", "spot_compression", "magnification"],
            metavar="KIND",
            help="also take views of these kinds: %(choices)s",
        )

    command = commands.add_parser("check", help="count a data set, draw it, and look for leaks")
    command.add_argument("--data", type=Path, required=True)
    command.add_argument(
        "--out", type=Path, help="a folder for the contact sheet (default: DATA/check)"
    )
    command.add_argument("--recipe", type=Path, help="also check the channels that it takes")
    command.set_defaults(command=lazily("data.check"))


def add_target(command: argparse.ArgumentParser) -> None:
    """Add the options for the key and the folds of a site's data set."""
    command.add_argument("--key", type=Path, help="the private key file (default: OUT-key.csv)")
    command.add_argument(
        "--folds", type=int, choices=range(2, 21), default=5, metavar="N", help="default: 5"
    )
    command.add_argument("--seed", type=int, default=0, help="of the split")
