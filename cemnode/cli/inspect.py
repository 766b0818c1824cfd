"""`cemnode inspect`. It prints technical attributes only: no name, ID, date, UID or description."""

import argparse
from collections.abc import Iterator, Sequence
from functools import partial

from pydicom import Dataset

from cemnode import __version__
from cemnode.analysis.models import Models
from cemnode.cli.terminal import plain
from cemnode.config import Config, read_config
from cemnode.errors import CemnodeError
from cemnode.pipeline.discovery import find_studies, read_headers
from cemnode.pipeline.files import ImageFile, read_attributes
from cemnode.study.attributes import texts
from cemnode.study.classification import classify
from cemnode.study.grouping import Grouping, group_study
from cemnode.study.pairing import basis
from cemnode.study.reasons import ReasonCode

SHOWN = (
    "ImageType",
    "PresentationIntentType",
    "Manufacturer",
    "ManufacturerModelName",
    "AcquisitionDeviceProcessingCode",
    "ImageLaterality",
    "ViewPosition",
    "PaddleDescription",
    "KVP",
    "FilterMaterial",
)
MENDED_BY_RULES = (ReasonCode.UNKNOWN_ROLE, ReasonCode.ORDINARY_MAMMOGRAM, ReasonCode.SITE_RULE)
RULE_HINT = """
To give such images a role, add a rule to the configuration and inspect again with --config:
  [[rules]]
  role = "REC"  # or "LE", "HE"
  match = { Manufacturer = "...", ImageType = "..." }"""


def run(arguments: argparse.Namespace) -> int:
    """Print how each file would be used."""
    config = read_config(arguments.config)
    models = Models.read(config.models.detector, config.models.bpe)
    studies, unreadable = find_studies(arguments.paths, partial(read_headers, rules=config.rules))
    print(f"cemnode {__version__}: headers only; a view can still be refused for its pixels")
    for number, files in enumerate(studies, 1):
        grouping = group_study(
            [file.header for file in files], models.channels, models.unassessable
        )
        print(f"\nStudy {number}")
        for line in (*_files(files, config, arguments.names), *_views(files, grouping)):
            print(" ", plain(line))
    for path, reason in unreadable.items():
        print(f"\nPassed over {plain(path) if arguments.names else 'a file'}: {reason}")
    if not studies:
        raise CemnodeError("no DICOM study was found")
    reasons = [file.header.reason for files in studies for file in files]
    if any(reason and reason.code in MENDED_BY_RULES for reason in reasons):
        print(RULE_HINT)
    return 0


def _files(files: Sequence[ImageFile], config: Config, with_names: bool) -> Iterator[str]:
    for number, file in enumerate(files, 1):
        header = file.header
        attributes = read_attributes(file.path)
        what = f"{header.role} {header.position}" if header.is_cem else "set aside"
        why = classify(attributes, config.rules).why
        name = f"File {number} ({file.path})" if with_names else f"File {number}"
        yield f"{name}: {what}; {why}"
        yield f"    {_technical(attributes)}"


def _technical(attributes: Dataset) -> str:
    values = {keyword: "\\".join(texts(attributes, keyword))[:80] for keyword in SHOWN}
    values["matrix"] = "x".join(texts(attributes, "Rows") + texts(attributes, "Columns"))
    syntax = attributes.file_meta.get("TransferSyntaxUID")
    values["syntax"] = getattr(syntax, "keyword", "")
    return "  ".join(f"{key}={value}" for key, value in values.items() if value)


def _views(files: Sequence[ImageFile], grouping: Grouping) -> Iterator[str]:
    numbers = {file.header.uid: number for number, file in enumerate(files, 1)}
    if grouping.refusal:
        yield f"Nothing would be sent: {grouping.refusal}"
        return
    for view in grouping.views:
        parts = [f"REC is file {numbers[view.recombined.uid]}"]
        for name, partner in (("LE", view.low_energy), ("HE", view.high_energy)):
            how = (
                partner and f"is file {numbers[partner.uid]}, by {basis(view.recombined, partner)}"
            )
            parts.append(f"{name} {how}" if how else f"no {name}")
        yield f"View {view.label}: {'; '.join(parts)}"
    for omitted in grouping.not_assessed:
        number = numbers[omitted.image.uid]
        yield f"View {omitted.label}, file {number}, not assessed: {omitted.reason}"
    for uid in (
        f.header.uid for f in files if f.header.is_cem and f.header.uid in grouping.set_aside
    ):
        yield f"File {numbers[uid]} is not used: {grouping.set_aside[uid]}"
    if missing := grouping.missing_positions:
        yield f"Missing views: {', '.join(map(str, missing))}"
